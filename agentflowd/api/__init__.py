"""The socket's routes: parse, commit, render."""
