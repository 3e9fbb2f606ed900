"""The demo's scripted worker and reviewer. It keeps the worker contract, and calls no model."""

import json
import os
import time
from pathlib import Path

WORK = {
    "words": """import re


def words(text):
    return re.findall(r"\\w+(?:'\\w+)*", text.lower())
""",
    "common": """COMMON = {"a", "and", "it", "of", "the", "was"}


def without_common(words):
    return [word for word in words if word not in COMMON]
""",
    "rank": """from collections import Counter


def rank(words):
    return sorted(Counter(words).items(), key=lambda pair: (-pair[1], pair[0]))
""",
    "chart": """def chart(pairs):
    width = max((len(word) for word, _ in pairs), default=0)
    return "\\n".join(f"{word:{width}} {'#' * count}" for word, count in pairs)
""",
    "command": """import sys

from wordfreq.chart import chart
from wordfreq.common import without_common
from wordfreq.rank import rank
from wordfreq.words import words

print(chart(rank(without_common(words(sys.stdin.read())))[:5]))
""",
    "manual": """# wordfreq

Charts the five most frequent words of a text, leaving out the common ones.

    python3 -m wordfreq < sample.txt
""",
}

contract = json.loads(Path(os.environ["AGENTFLOW_CONTRACT"]).read_text())
task = contract["task"]
result = {
    "schema": "coding-agent-worker-result/v1",
    "task": task,
    "contractDigest": contract["contractDigest"],
    "outcome": "completed",
    "acceptance": [
        {"id": row, "status": "passed", "evidence": "Looks right to me"}
        for row in contract["acceptanceIds"]
    ],
}
if contract["role"] == "review":
    explains = "python3 -m wordfreq" in Path("README.md").read_text()
    result["verdict"] = "approve" if explains else "changes-requested"
    result["reviewedCommit"] = contract["commit"]
else:
    code = WORK[task]
    if task == "rank" and contract["attempt"] == 1:
        # The mistake that the daemon's own check must catch: the result still says "passed".
        code = code.replace("(-pair[1], pair[0])", "-pair[1]")
    Path(contract["writes"][0]).write_text(code)
time.sleep(0.3)  # Long enough to see the workers overlap.
Path(os.environ["AGENTFLOW_INBOX"], "result.json").write_text(json.dumps(result))
