import subprocess
import sys

from tests.support.daemon import SYSTEM_PATH


def start_demo(home, python=sys.executable):
    env = {"PATH": SYSTEM_PATH, "HOME": str(home), "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={home}/x"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([python, "-m", "agentflowctl", "demo"], env=env, cwd=home, **output)
