"""The service of one home, under systemd or launchd."""

import hashlib
import os
import pwd
import re
import string
import subprocess
import sys
import time
from pathlib import Path

# -P: a folder named agentflowd where the daemon starts is not imported in its place.
DAEMON_COMMAND = [sys.executable, "-P", "-m", "agentflowd"]


def log_path(home: str) -> Path:
    return Path(home, "state", "daemon.log")


def daemon_variables(home: str) -> dict[str, str]:
    # With the fault handler, the log shows where a daemon hung when the watchdog ended it.
    return {"AGENTFLOW_HOME": home, "AGENTFLOW_LOG": str(log_path(home)), "PYTHONFAULTHANDLER": "1"}


def open_log(home: str) -> int:
    """Make the log and its private folders. Gives a descriptor that appends to it."""
    for folder in (Path(home), log_path(home).parent):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return os.open(log_path(home), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def _template(name: str) -> str:
    package = Path(__file__).parent
    # A wheel has the templates inside the package; a checkout has them beside it.
    return (package / name if (package / name).exists() else package.parent / name).read_text()


class _Service:
    path: Path

    def __init__(self, home: str) -> None:
        self.home = os.path.realpath(home)
        usual = self.home == os.path.realpath(os.path.expanduser("~/.local/state/agentflow"))
        suffix = hashlib.sha256(os.fsencode(self.home)).hexdigest()[:8]
        self.name = "agentflowd" if usual else f"agentflowd-{suffix}"

    @property
    def installed(self) -> bool:
        return self.path.exists()

    def _variables(self) -> dict[str, str]:
        folders = dict.fromkeys(filter(os.path.isabs, os.get_exec_path()))
        own = {"AGENTFLOW_SERVICE": self.name, "PATH": os.pathsep.join(folders)}
        return daemon_variables(self.home) | own


def _ask(*command: str, check: bool = True) -> str:
    # cron and `su` leave this unset, and systemctl finds the manager by it.
    environment = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", env=environment)
        if not (check and done.returncode):
            return done.stdout
        cause = done.stderr.strip()
    except OSError as error:
        if not check:
            return ""
        cause = str(error.strerror)
    raise SystemExit(
        f"`{' '.join(command)}` failed: {cause}\nThe service needs your user's service manager, "
        "which a normal login starts. With no service installed (`agentflowctl service "
        "uninstall`), commands start the daemon by themselves."
    )


def _quoted(word: str) -> str:
    escaped = re.sub(r'[\x00-\x1f"\\]', lambda match: f"\\x{ord(match[0]):02x}", word)
    return '"' + escaped.replace("%", "%%") + '"'


class Systemd(_Service):
    def __init__(self, home: str) -> None:
        super().__init__(home)
        self.path = Path.home() / ".config/systemd/user" / f"{self.name}.service"

    def render(self) -> bytes:
        if re.search(r"[\x00-\x1f]", self.home):
            raise SystemExit("A unit cannot name a path with a control character: move the home.")
        # Through sh, because systemd refuses a program whose path holds a quote or a backslash.
        # It expands $ in arguments only.
        words = (_quoted(word).replace("$", "$$") for word in DAEMON_COMMAND)
        unit = string.Template(_template("systemd/agentflowd.service")).substitute(
            name=self.name,
            command=" ".join(["/bin/sh -c 'exec \"$$@\"' sh", *words]),
            environment=" ".join(_quoted(f"{n}={v}") for n, v in self._variables().items()),
            log=str(log_path(self.home)).replace("%", "%%"),
        )
        return os.fsencode(unit)

    def _systemctl(self, *arguments: str, check: bool = True) -> str:
        return _ask("systemctl", "--user", *arguments, check=check)

    def _property(self, name: str) -> str:
        return self._systemctl("show", "--value", "-p", name, self.path.name, check=False).strip()

    def reach(self) -> None:
        """Exit with the cause unless the service manager answers."""
        self._systemctl("show", "-p", "Version")

    def load(self) -> None:
        """Make the manager read the unit, and start it at each login."""
        # By path, so that a manager with another XDG_CONFIG_HOME links it into its own folder.
        self._systemctl("enable", str(self.path))

    def start(self) -> None:
        """Ask for a start, without waiting for it."""
        self._systemctl("reset-failed", self.path.name, check=False)
        self._systemctl("start", "--no-block", self.path.name)

    def stop(self) -> None:
        self._systemctl("stop", self.path.name, check=False)

    def remove(self) -> None:
        self._systemctl("disable", self.path.name, check=False)
        self.path.unlink(missing_ok=True)
        self._systemctl("daemon-reload", check=False)
        self._systemctl("reset-failed", self.path.name, check=False)

    def pid(self) -> int | None:
        return int(self._property("MainPID") or 0) or None

    def failed(self) -> bool:
        """Whether the daemon's latest start has ended in an error."""
        return self._property("Result") not in ("success", "")

    def logout_advice(self) -> str | None:
        """What to do so that work goes on after a logout, unless it already does."""
        if Path("/var/lib/systemd/linger", pwd.getpwuid(os.getuid()).pw_name).exists():
            return None
        return "Work stops when you log out, unless you run `loginctl enable-linger`."


class Launchd(_Service):
    def __init__(self, home: str) -> None:
        super().__init__(home)
        self.name = f"local.{self.name}"
        self.path = Path.home() / "Library/LaunchAgents" / f"{self.name}.plist"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self.name}"

    def render(self) -> bytes:
        import plistlib

        filled = {
            "Label": self.name,
            "ProgramArguments": DAEMON_COMMAND,
            "EnvironmentVariables": self._variables(),
            "StandardOutPath": str(log_path(self.home)),
            "StandardErrorPath": str(log_path(self.home)),
        }
        return plistlib.dumps(
            plistlib.loads(_template("launchd/agentflowd.plist").encode()) | filled
        )

    def _listing(self) -> str:
        """Empty unless the job is loaded. `list` would look in the caller's domain, not ours."""
        return _ask("launchctl", "print", self._target, check=False)

    def reach(self) -> None:
        _ask("launchctl", "print", self._domain)

    def load(self) -> None:
        _ask("launchctl", "enable", self._target)

    def start(self) -> None:
        if self._listing():
            _ask("launchctl", "kickstart", self._target)
        else:
            _ask("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        _ask("launchctl", "bootout", self._target, check=False)
        # bootout may return before the job has gone, which takes at most launchd's 20 s.
        deadline = time.monotonic() + 30
        while self._listing() and time.monotonic() < deadline:
            time.sleep(0.05)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def pid(self) -> int | None:
        found = re.search(r"(?m)^\tpid = (\d+)$", self._listing())
        return int(found[1]) if found else None

    def failed(self) -> bool:
        listing, error = self._listing(), r"\n\tlast (exit code = -?[1-9]|terminating signal)"
        return "\n\tpid = " not in listing and bool(re.search(error, listing))

    def logout_advice(self) -> str | None:
        python = os.path.realpath(sys.executable)
        return (
            "Work stops when you log out: lock the screen instead.\n"
            "macOS keeps a service out of ~/Documents, ~/Desktop and ~/Downloads: keep "
            f"repositories elsewhere, or give Full Disk Access to {python}."
        )


def service_for(home: str) -> Systemd | Launchd:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)
