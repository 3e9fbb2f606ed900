"""Puts the hooks where a run finds them.

A hook counts only while AGENTFLOW_COUNT names its own folder. Each runner takes that variable from
its tests, so a runner that a test starts is left alone.
"""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

_HOOKS = Path(__file__).with_name("hooks")
_PLACES = {".py": "python", ".cjs": "node", ".sh": "shell", ".awk": "shell"}
# The programs that `shim.sh` stands in front of.
_SHIMMED = ("cargo", "go", "mvn", "node", "python", "python3", "pytest", "uv")


def prepare(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Fill the empty `folder`, and give the variables to lay over `env`."""
    if set(str(folder)) & set(':"\\'):
        return {}  # PATH and NODE_OPTIONS could not name it.
    for place in {"bin", *_PLACES.values()}:
        os.mkdir(f"{folder}/{place}")
    for name, content in _hooks().items():
        file = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755)
        try:
            os.write(file, content)
        finally:
            os.close(file)
    path = env.get("PATH", os.defpath)
    for program in _SHIMMED:
        # A shim for a missing program would fool `command -v`.
        if any(os.access(f"{place}/{program}", os.X_OK) for place in path.split(":")):
            os.symlink("../shell/shim.sh", f"{folder}/bin/{program}")
    for program in ("agentflow-libtest", "agentflow-rustdoc"):
        os.symlink("../shell/libtest.sh", f"{folder}/bin/{program}")
    return {
        "AGENTFLOW_COUNT": str(folder),
        "PATH": f"{folder}/bin:{path}",
        "PYTHONPATH": ":".join(filter(None, (f"{folder}/python", env.get("PYTHONPATH")))),
        "NODE_OPTIONS": f'{env.get("NODE_OPTIONS", "")} --require "{folder}/node/preload.cjs"',
    }


def prepared_at(folder: Path) -> int | None:
    """By the clock that stamps files, which lags behind the one that tells the time."""
    try:
        return os.lstat(folder / "bin").st_mtime_ns
    except OSError:
        return None


@cache
def _hooks() -> dict[str, bytes]:
    return {
        f"{_PLACES[hook.suffix]}/{hook.name}": hook.read_bytes()
        for hook in _HOOKS.iterdir()
        if hook.suffix in _PLACES
    }
