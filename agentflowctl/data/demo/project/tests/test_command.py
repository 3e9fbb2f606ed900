import subprocess
import sys
import unittest


class Test(unittest.TestCase):
    def test_standard_input_is_charted(self):
        output = subprocess.check_output([sys.executable, "-m", "wordfreq"], input=b"The b, a b c")
        self.assertEqual(output.decode(), "b ##\nc #\n")
