"""A scripted agent for the merges and reverts that git cannot do."""

from tests.support.daemon import WORKER

RESOLVER = """
import json, os, pathlib, subprocess, sys
contract = json.load(open(os.environ["AGENTFLOW_CONTRACT"]))
if contract["task"].startswith(("sync-", "revert-")):
    for path in pathlib.Path().glob("*.txt"):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(line for line in lines if KEEP))
sys.exit(subprocess.call([sys.executable, "-IS", *sys.argv[1:]]))
"""


def resolving(project, keep="line[0] not in '<=>|'", review=None):
    """The scripted worker, after keeping these lines of each file in a merge or a revert."""
    python = project.scripted_route["command"][0]
    command = [python, "-c", RESOLVER.replace("KEEP", keep), WORKER, f"signals={project.signals}"]
    project.policy(routes={"coding": {"provider": "command", "command": command}, "review": review})
