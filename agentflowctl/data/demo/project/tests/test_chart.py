import unittest

from wordfreq.chart import chart


class Test(unittest.TestCase):
    def test_bars_line_up(self):
        self.assertEqual(chart([("long", 2), ("a", 1)]), "long ##\na    #")
