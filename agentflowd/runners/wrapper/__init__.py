"""The small process that owns one worker or check.

It runs under `python -I -S`, apart from the daemon, so this package imports only itself and the
standard library.
"""
