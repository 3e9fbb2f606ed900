"""Random plans and policies, and the owner's revisions of them."""

from agentflowd.core.model import Plan, Policy
from agentflowd.core.model.records import Approval
from agentflowd.core.plans import validation
from tests.simulation.github import WORKFLOW

LOCK_FILE = "lock"
_TESTS = ("tests/test_old", "tests/test_other")
BASE_FILES = dict.fromkeys(("common/notes", *_TESTS, LOCK_FILE), "good base\n")
ROUTES = {
    "coding": {"provider": "claude", "model": "claude-sonnet-5", "effort": "medium"},
    "other": {"provider": "codex", "model": "gpt-6-sol", "effort": "medium"},
    "review": {"provider": "command", "command": ["review"]},
}


def file_of(task):
    return f"work/{task}"


def task(name, **fields):
    rows = [{"id": "A1", "text": "It is there", "check": f"has {file_of(name)}"}]
    usual = {"prompt": f"Make {name}", "writes": [file_of(name)], "acceptance": rows}
    return {"id": name} | usual | fields


def approval(base, tasks, policy=None, **plan):
    found = Approval(
        plan=Plan.model_validate({"id": "goal", "goal": "Reach it", "task": tasks} | plan),
        policy=Policy.model_validate({"routes": ROUTES, "shared": [LOCK_FILE]} | (policy or {})),
        git_dir="/repository/.git",
        checkout="/repository",
        base=base,
        target="main",
        path="/bin",
    )
    return None if validation.plan_faults(found.plan, found.policy) else found


def random_approval(fate, base):
    while True:
        tasks = []
        for name in "abcdef"[: fate.choice((1, 2, 2, 3, 3, 4, 6))]:
            tasks.append(_random_task(fate, name, tasks))
        if fate.random() < 0.2:
            for child in fate.sample(tasks, min(2, len(tasks))):
                child["parent"] = "group"
            tasks += [{"id": "group"}, task("last", needs=["group"])][: fate.randint(1, 2)]
        rows = [
            {"id": "G1", "text": "All is sound", "check": "verify"},
            {"id": "G2", "text": "It looks right", "lane": "manual-ui"},
            {"id": "G4", "text": "It works when hosted", "lane": "hosted-runtime"},
            {"id": "G3", "text": "Nobody can test it", "lane": "approved-untested"},
        ]
        rows = [row for row in rows if fate.random() < (0.6 if "check" in row else 0.1)]
        if found := approval(base, tasks, _random_policy(fate), acceptance=rows):
            return found


def revised(fate, old):
    """The same plan with a change or two, or None if that would be no valid plan."""
    plan = old.plan.model_dump(by_alias=True)
    tasks, policy = list(plan.pop("task")), old.policy.model_dump()
    for _ in range(fate.randint(1, 2)):
        chosen, names = fate.choice(tasks), [each["id"] for each in tasks]
        match fate.choice(("add", "drop", "reword", "rewrite", "reorder", "policy")):
            case "add" if unused := [name for name in "abcdefg" if name not in names]:
                tasks.append(_random_task(fate, fate.choice(unused[:2]), tasks))
            case "drop" if len(tasks) > 1:
                tasks.remove(chosen)
                for each in tasks:
                    each["needs"] = [need for need in each.get("needs", ()) if need != chosen["id"]]
                    each["parent"] = (
                        None if each.get("parent") == chosen["id"] else each.get("parent")
                    )
            case "reword" if chosen.get("prompt"):
                chosen["prompt"] += ", better"
            case "rewrite":
                others = [each for each in tasks if each is not chosen]
                tasks[tasks.index(chosen)] = _random_task(fate, chosen["id"], others)
            case "reorder":
                chosen["needs"] = fate.sample(names, fate.randint(0, 1))
            case "policy":
                policy = _random_policy(fate)
    found = approval(old.base, tasks, policy, **plan)
    return found and found.model_copy(update={"source": old.source})


def _random_task(fate, name, earlier):
    own = file_of(name)
    found = task(
        name,
        needs=[each["id"] for each in earlier if fate.random() < 0.3],
        writes=fate.choice(([own], [own], [own, "tests"], [own, "common"], ["work"], ["**"])),
        route=fate.choice(("coding", "coding", "other")),
        review=fate.choice((False, False, False, False, True, "other")),
        approach=fate.choice((None, None, None, "one-way")),
        priority=fate.choice((0, 0, 1)),
    )
    match fate.randrange(16):
        case 0:
            found |= {"class": "research", "writes": ["**"], "acceptance": []}
        case 1:
            found |= {"class": "review", "writes": ["**"], "acceptance": [], "review": False}
        case 2:
            found |= {"class": "external_wait", "acceptance": []}
        case 3:
            found["acceptance"].append({"id": "A2", "text": "It reads well"})
        case 4:
            found["acceptance"].append({"id": "A2", "text": "It looks right", "lane": "manual-ui"})
        case 5:
            found["acceptance"][0]["final"] = False
        case 9 | 10 | 11:
            found["acceptance"][0]["check"] = "verify"
        case 8:
            found["acceptance"][0]["check"] = "true"
        case 6 | 7:
            gate = {"workflows": [WORKFLOW], "triage": fate.choice((None, {}))}
            return {"id": name, "needs": found["needs"], "ci": gate}
    return found


def _random_policy(fate):
    fallback = {"fallback": fate.choice((None, "other"))}
    return {
        "routes": ROUTES | {"coding": ROUTES["coding"] | fallback},
        "max_workers": fate.choice((1, 2, 4, 4)),
        "permissions": {"push": True, "hosted_tests": True},
        "max_checks": fate.choice((1, 2, None, None)),
        "verify": fate.choice(("verify", "verify", "verify", None)),
        "regenerate": fate.choice(("regenerate", None)),
        "limits": {
            "launch_multiplier": fate.choice((1, 2, 4)),
            "continuations": fate.choice((1, 12)),
            "spend_usd": fate.choice((None,) * 9 + (1,)),
        },
    }
