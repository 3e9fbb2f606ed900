import plistlib
import subprocess
import sys

import pytest

from agentflowctl.service_manager import Launchd, Systemd
from tests.host.helpers import script
from tests.support.tools import system_tool

AWKWARD = '/srv/my home %h $HOME "é" <&>'


def test_each_home_has_a_unit_of_its_own(owner_home):
    homes = (f"{owner_home}/.local/state/agentflow", "/srv/a", "/srv/b")
    usual, *others = (Systemd(home).path.name for home in homes)
    assert usual == "agentflowd.service"
    assert len({usual, *others}) == 3


def test_relative_folders_are_left_out_of_the_services_path(monkeypatch):
    monkeypatch.setenv("PATH", "/opt/x::.:bin:/usr/bin:/opt/x")
    assert b'"PATH=/opt/x:/usr/bin"' in Systemd("/srv/a").render()


def test_home_with_a_line_break_cannot_add_a_line_to_the_unit():
    with pytest.raises(SystemExit, match="control character"):
        Systemd("/srv/a\nNice=1").render()


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is for Linux")
def test_systemd_accepts_every_line_of_the_unit(tmp_path):
    unit = tmp_path / "agentflowd.service"
    unit.write_bytes(Systemd(AWKWARD).render())
    verified = subprocess.run(
        [system_tool("systemd-analyze"), "--user", "verify", "--recursive-errors=yes", unit],
        env={"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (verified.returncode, verified.stderr) == (0, "")


def test_plist_means_the_same_to_another_parser(tmp_path):
    written, converted = tmp_path / "written.plist", tmp_path / "converted.plist"
    written.write_bytes(Launchd(AWKWARD).render())
    if sys.platform == "darwin":
        command = [system_tool("plutil"), "-convert", "binary1", "-o", converted, written]
    else:
        command = [system_tool("plistutil"), "-f", "bin", "-i", written, "-o", converted]
    subprocess.run(command, check=True)
    job = plistlib.loads(converted.read_bytes(), fmt=plistlib.FMT_BINARY)
    assert job["ProgramArguments"] == [sys.executable, "-P", "-m", "agentflowd"]
    assert job["EnvironmentVariables"]["AGENTFLOW_HOME"] == AWKWARD
    assert job["Label"] == Launchd(AWKWARD).path.stem
    assert job["KeepAlive"] == {"SuccessfulExit": False}
    assert job["AbandonProcessGroup"] is True


@pytest.mark.parametrize(
    ("printed", "pid", "failed"),
    [
        ("pid = 42\n\tlast exit code = 1", 42, False),
        ("last exit code = 0\n\tinstances = {\n\t\tpid = 7\n\t}", None, False),
        ("last exit code = (never exited)", None, False),
        ("last exit code = 78: EX_CONFIG", None, True),
        ("last terminating signal = Killed: 9", None, True),
    ],
)
def test_launchd_is_asked_about_the_job_in_its_domain(tmp_path, monkeypatch, printed, pid, failed):
    answer = f"printf '%s = {{\n\t{printed}\n}}\n' \"$2\""
    script(tmp_path / "launchctl", f'case "$1 $2" in "print gui/"*/local.*) {answer};; esac')
    monkeypatch.setenv("PATH", str(tmp_path))
    service = Launchd("/srv/a")
    assert (service.pid(), service.failed()) == (pid, failed)
