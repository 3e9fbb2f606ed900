"""Servers on loopback. They are all that these tests ever connect to."""

import socket
import socketserver
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.tools import system_tool

# On Linux it is loopback too, but it is not in NO_PROXY: programs take it for another host.
ELSEWHERE = "127.0.0.2"


class Running:
    daemon_threads = True
    request_queue_size = 256

    def __enter__(self):
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass


class Origin(Running, ThreadingHTTPServer):
    """Serves `files`, and answers a POST with its body."""

    def __init__(self, address="127.0.0.1"):
        super().__init__((address, 0), _Files)
        self.files = {"/": "hello\n"}
        self.requests = []
        self.url = f"http://{address}:{self.server_port}"


class _Files(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._answer(self.server.files.get(urlsplit(self.path).path))

    do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers["transfer-encoding"]:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:-2]
            if not size:
                break
        self._answer(body)

    def _answer(self, content):
        self.server.requests.append((self.path, self.headers))
        body = content.encode() if isinstance(content, str) else content or b""
        self.send_response(404 if content is None else 200)
        self.send_header("content-type", "text/html" if body[:2] == b"<a" else "text/plain")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Internet(Running, socketserver.ThreadingTCPServer):
    """The owner's proxy. It looks up no name: whatever the host, `behind` answers."""

    def __init__(self, behind, authority, scheme="http"):
        super().__init__(("127.0.0.1", 0), None)
        self.behind, self.authority, self.scheme = behind, authority, scheme
        self.asked = []
        self.logins = []
        self.url = f"{scheme}://127.0.0.1:{self.server_address[1]}"

    def finish_request(self, client, address):
        if self.scheme == "https":
            client = self.authority.context.wrap_socket(client, server_side=True)
        asked = self._socks(client) if self.scheme == "socks5" else self._http(client)
        self.asked.append(asked)
        if asked.endswith(":443"):
            client = self.authority.context.wrap_socket(client, server_side=True)
        with client:
            self.behind.finish_request(client, address)

    def _http(self, client):
        if self.scheme == "http" and client.recv(7, socket.MSG_PEEK) != b"CONNECT":
            return urlsplit(client.recv(4096, socket.MSG_PEEK).split()[1].decode()).netloc
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += client.recv(1) or b"\r\n\r\n"
        self.logins += [line for line in head.decode().splitlines() if "Authorization" in line]
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return head.split()[1].decode()

    def _socks(self, client):
        def counted():
            return client.recv(client.recv(1)[0], socket.MSG_WAITALL)

        client.recv(1)
        if 2 in counted():
            client.sendall(b"\5\2")
            client.recv(1)
            self.logins.append(f"{counted().decode()}:{counted().decode()}")
            client.sendall(b"\1\0")
        else:
            client.sendall(b"\5\0")
        client.recv(4)
        asked = f"{counted().decode()}:{int.from_bytes(client.recv(2))}"
        client.sendall(b"\5\0\0\1" + bytes(6))
        return asked


class Authority:
    """Vouches for the names under example.test."""

    def __init__(self, folder):
        self.certificate = folder / "ca.pem"
        new = [
            system_tool("openssl"),
            "req",
            "-x509",
            "-nodes",
            "-days",
            "2",
            "-newkey",
            "rsa:2048",
        ]
        for words in (
            "-keyout ca.key -out ca.pem -subj /CN=Tests -addext keyUsage=keyCertSign",
            "-keyout site.key -out site.pem -subj /CN=site -CA ca.pem -CAkey ca.key"
            " -addext basicConstraints=CA:FALSE"
            " -addext subjectAltName=DNS:*.example.test,IP:127.0.0.1",
        ):
            subprocess.run([*new, *words.split()], cwd=folder, check=True, capture_output=True)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(folder / "site.pem", folder / "site.key")
        names = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
        names += ("PIP_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO")
        self.variables = dict.fromkeys(names, str(self.certificate))
