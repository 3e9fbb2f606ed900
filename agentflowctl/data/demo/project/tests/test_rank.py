import unittest

from wordfreq.rank import rank


class Test(unittest.TestCase):
    def test_ties_are_alphabetical(self):
        self.assertEqual(rank(["c", "b", "a", "c"]), [("c", 2), ("a", 1), ("b", 1)])
