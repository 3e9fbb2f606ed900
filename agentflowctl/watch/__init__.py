"""The full-screen view. Only `watch` imports it, and with it Textual."""
