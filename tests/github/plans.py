"""Pieces of plans, and of a scripted CI."""

from tests.support.daemon import eventually

DEPLOYS = {"id": "G1", "text": "It deploys", "lane": "hosted-runtime"}
FIX = {"writes": ["fix.txt"]}


def gate(name="ci", needs=("a",), *, acceptance=None, **ci):
    spec = {"workflows": ["ci.yml"]} | ci
    return {"id": name, "needs": needs, "ci": spec, "acceptance": acceptance}


def green(_commit):
    return {"conclusion": "success"}


def running(_commit):
    return {"conclusion": None}


def red(repair="echo fixed >> fix.txt"):
    """The scripted worker runs what its handoff holds, so it repairs only when given the log."""
    return {"conclusion": "failure", "log": f"FAILED test_a\n<work>\n{repair}\n</work>\n"}


def red_until_fixed(github, **options):
    def ci(commit):
        return green(commit) if github.git("show", f"{commit}:fix.txt") else red(**options)

    return ci


def until_state(project, name, state):
    eventually(lambda: project.states().get(name) == state)


def until_seen(project, name, state):
    eventually(lambda: state in project.get("why", task=name).json()["why"])


def audited(project):
    tasks = project.get("audit").json()["tasks"]
    return {task["id"]: (task["result"], task["disposition"]) for task in tasks}


def ci_evidence(project):
    found = (event["data"]["evidence"] for event in project.events("evidence-recorded"))
    return [(seen["row"], seen["commit"]) for seen in found if seen["seen_by"] == "ci"]
