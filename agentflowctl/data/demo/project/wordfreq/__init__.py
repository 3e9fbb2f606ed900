"""Finds the most frequent words of a text."""
