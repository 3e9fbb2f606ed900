import unittest

from wordfreq.words import words


class Test(unittest.TestCase):
    def test_case_and_punctuation_do_not_count(self):
        self.assertEqual(words("Don't stop, DON'T!"), ["don't", "stop", "don't"])
