"""The rules. No I/O, clock or randomness: those arrive as arguments."""
