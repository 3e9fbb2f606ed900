"""Panes in which a person sees a launch's output. A pane owns nothing: it only follows the log."""
