"""Opens the full-screen view."""

import os

from agentflowctl import calls, client
from agentflowctl.cli import command


@command("watch")
def watch() -> None:
    """A full-screen view of the graph, the workers and the requests, with keys to act on them."""
    if client.selection.json or not (os.isatty(0) and os.isatty(1)):
        client.fail("watch needs a terminal. `agentflowctl events --follow` works without one.")
    client.selection.root = calls.data(client.send("board", {"count": 1}, json=True))["root"]
    from agentflowctl.watch.app import WatchApp

    app = WatchApp()
    app.run()
    raise client.Finished(app.return_code or 0)
