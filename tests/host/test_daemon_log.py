import json
import os
import pty
import subprocess
import sys

SET_UP = """
import logging, sys, structlog
from agentflowd.host import daemon_log
daemon_log.MAX_LOG_BYTES = 2000
daemon_log.configure_logging()
log = structlog.get_logger()
"""
FAULT = """
def fail(token): raise ValueError("boom")
try: fail("s3c" + "ret")
except ValueError: log.exception("loop failed", said="\\x1b]0;title\\x07")
logging.getLogger("httpx").info("POST https://example.invalid/s3c" + "ret")
"""


def run(program, stderr=subprocess.PIPE, **variables):
    command = [sys.executable, "-c", SET_UP + program]
    return subprocess.run(command, stderr=stderr, env=variables, check=True).stderr


def test_log_is_json_off_a_terminal_and_holds_no_locals():
    written = run(FAULT + "logging.getLogger('asyncio').warning('slow %s', 1)")
    own, foreign = map(json.loads, written.splitlines())
    assert (own["event"], own["level"]) == ("loop failed", "error")
    assert own["exception"].endswith("ValueError: boom")
    assert (foreign["event"], foreign["level"]) == ("slow 1", "warning")
    assert b"s3cret" not in written


def test_log_is_readable_on_a_terminal_and_holds_no_escape_codes():
    screen, terminal = pty.openpty()
    run(FAULT, terminal, NO_COLOR="1")
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen), os.close(terminal)
    assert "] loop failed" in shown
    assert "ValueError: boom" in shown
    assert "\x1b" not in shown
    assert "s3cret" not in shown


def test_log_file_is_capped_and_last_words_reach_the_newest(tmp_path):
    path = tmp_path / "daemon.log"
    with path.open("ab") as stream:
        program = "for n in range(200): log.info('tick', n=n)\nprint('bye', file=sys.stderr)"
        run(program, stream, AGENTFLOW_LOG=str(path))
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 4100
    *_, tick, last = path.read_text().splitlines()
    assert (json.loads(tick)["n"], last) == (199, "bye")
