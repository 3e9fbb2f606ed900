"""A scripted worker for the `command` provider. A task's prompt holds its script.

A writer runs the shell between <work> and </work>, and a reviewer that between <review> and
</review>. If the script exits with 0, the worker answers that all is well. The script has $TASK,
$ATTEMPT, $AXIS and $HANDOFF (a file), and these functions:

    answer JSON    lay these keys over the answer
    signal NAME    make a file that the test can see (it may be given standard input)
    await NAME     wait for a file that the test makes
"""

import json
import os
import subprocess
import sys

FUNCTIONS = """
answer() { printf '%s' "$1" > "$AGENTFLOW_INBOX/overrides"; }
signal() { cat > "$SIGNALS/.$1"; mv "$SIGNALS/.$1" "$SIGNALS/$1"; }
await() { until [ -e "$SIGNALS/$1" ]; do sleep 0.02; done; }
"""


def main():
    handoff, inbox = sys.stdin.read(), os.environ["AGENTFLOW_INBOX"]
    with open(os.environ["AGENTFLOW_CONTRACT"]) as file:
        contract = json.load(file)
    with open(f"{inbox}/handoff", "w") as file:
        file.write(handoff)
    tag = "review" if contract["role"] == "review" else "work"
    script = handoff.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
    variables = {
        "TASK": contract["task"],
        "ATTEMPT": str(contract["attempt"]),
        "AXIS": contract.get("axis", ""),
        "HANDOFF": f"{inbox}/handoff",
        "SIGNALS": sys.argv[1].removeprefix("signals="),
    }
    argv = ["sh", "-c", FUNCTIONS + script]
    status = subprocess.call(argv, env=os.environ | variables, stdin=subprocess.DEVNULL)
    if status or os.path.lexists(f"{inbox}/result.json"):
        sys.exit(status)
    rows = contract["acceptanceIds"]
    result = {
        "schema": "coding-agent-worker-result/v1",
        "task": contract["task"],
        "contractDigest": contract["contractDigest"],
        "outcome": "completed",
        "acceptance": [{"id": row, "status": "passed", "evidence": "Seen"} for row in rows],
    }
    if tag == "review":
        result |= {"verdict": "approve", "reviewedCommit": contract["commit"]}
    if os.path.exists(f"{inbox}/overrides"):
        with open(f"{inbox}/overrides") as file:
            result |= json.load(file)
    with open(f"{inbox}/result.json", "w") as file:
        json.dump(result, file)


main()
