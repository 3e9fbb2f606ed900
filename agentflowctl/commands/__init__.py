"""Each module here adds commands. They parse, call the daemon and print: no rule lives here."""
