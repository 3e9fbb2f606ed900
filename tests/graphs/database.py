"""A MariaDB server that passes for the Dolt server that bd 0.62 needs."""

import contextlib
import getpass
import socket
import socketserver
import subprocess
import threading
import uuid

from tests.support.tools import scratch_tool

# Dolt's version control, as far as bd calls on it. Beads' own tables and queries are untouched.
DOLT = """
CREATE TABLE dolt_ignore (pattern VARCHAR(255) PRIMARY KEY, ignored BOOL);
CREATE TABLE dolt_status (table_name VARCHAR(255), staged BOOL, status VARCHAR(32));
CREATE TABLE dolt_remotes (name VARCHAR(255), url TEXT);
CREATE PROCEDURE DOLT_ADD(a TEXT) DO 0;
CREATE PROCEDURE DOLT_COMMIT(a TEXT, b TEXT, c TEXT, d TEXT) DO 0;
CREATE FUNCTION DOLT_HASHOF(a TEXT) RETURNS TEXT RETURN 'none';
CREATE FUNCTION active_branch() RETURNS TEXT RETURN 'main';
"""


class Relay(socketserver.BaseRequestHandler):
    """MariaDB cannot overload a procedure, so DOLT_COMMIT's other form is dropped on the way."""

    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
            server.connect(self.server.upstream)
            threading.Thread(target=self.replies, args=(server,), daemon=True).start()
            with self.request.makefile("rb") as client:
                while header := client.read(4):
                    packet = client.read(int.from_bytes(header[:3], "little"))
                    if packet.startswith(b"\x03CALL DOLT_COMMIT("):
                        packet = b"\x03DO 0"
                    server.sendall(len(packet).to_bytes(3, "little") + header[3:] + packet)
            server.shutdown(socket.SHUT_RDWR)

    def replies(self, server):
        with contextlib.suppress(OSError):
            while chunk := server.recv(1 << 16):
                self.request.sendall(chunk)


@contextlib.contextmanager
def dolt_stand_in(folder):
    """Gives a function that makes a database, and returns the options of `bd init` for it."""
    (folder / "data").mkdir()
    options = [
        *("--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"),
        *("--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"),
        f"--tmpdir={folder}",  # A server that starts deletes the temporary tables that it finds.
    ]
    program = scratch_tool("mariadbd").resolve()
    programs = program.parent.parent / "bin"
    subprocess.run(
        [programs / "mariadb-install-db", *options, "--skip-test-db",
         "--auth-root-authentication-method=normal"],
        check=True, capture_output=True,
    )  # fmt: skip
    command = [
        *(program, *options, f"--socket={folder}/socket", "--skip-networking"),
        *("--character-set-server=utf8mb4", "--collation-server=utf8mb4_bin"),
        "--log-warnings=0",
    ]

    def new_database():
        name = f"beads_{uuid.uuid4().hex}"
        subprocess.run(
            [programs / "mariadb", "--no-defaults", f"--socket={folder}/socket", "--user=root"],
            input=f"CREATE DATABASE {name}; USE {name}; {DOLT}",
            text=True,
            check=True,
        )
        host, port = relay.server_address
        return ["--server", f"--server-host={host}", f"--server-port={port}", f"--database={name}"]

    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay,
    ):
        try:
            assert any("ready for connections" in line for line in server.stderr)
            relay.upstream, relay.daemon_threads = f"{folder}/socket", True
            threading.Thread(target=relay.serve_forever, daemon=True).start()
            yield new_database
        finally:
            server.kill()
            if hasattr(relay, "upstream"):
                relay.shutdown()
