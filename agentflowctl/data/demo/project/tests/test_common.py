import unittest

from wordfreq.common import without_common


class Test(unittest.TestCase):
    def test_common_words_are_left_out(self):
        self.assertEqual(without_common(["the", "end", "of", "it"]), ["end"])
