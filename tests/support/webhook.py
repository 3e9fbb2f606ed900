import http.server
import threading
from types import SimpleNamespace

import pytest


@pytest.fixture
def webhook():
    """A loopback server that keeps each POST, and answers from `statuses`, then with 200."""
    hook = SimpleNamespace(posts=[], statuses=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            hook.posts.append(SimpleNamespace(headers=self.headers, body=body.decode()))
            self.send_response(hook.statuses.pop(0) if hook.statuses else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hook.url = f"http://127.0.0.1:{server.server_port}/hook/s3cret"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield hook
        server.shutdown()
