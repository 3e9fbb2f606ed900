"""The wheel holds all that the programs need, with no checkout in reach."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from tests.commands.demo import start_demo


def test_the_demo_runs_from_the_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(packages)
    # The libraries are borrowed. The .pth file among them that names the checkout is not read.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    demo = start_demo(tmp_path, tmp_path / "venv/bin/python")

    output, _ = demo.communicate()
    assert demo.returncode == 0 and "GOAL_COMPLETE" in output, output
    assert (packages / "agentflowctl/systemd/agentflowd.service").is_file()
