"""Every reason for a request: what it means, which commands answer it, and what closes it."""

from enum import Flag, StrEnum, auto
from typing import NamedTuple, Self


class Offer(NamedTuple):
    """A command, with the place of the request's id, task or subject in braces."""

    verb: str
    arguments: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.arguments}".strip()


RECHECK = Offer("recheck")
RETRY = Offer("retry", "{task}")
GUIDED_RETRY = Offer("retry", '{task} --note "WHAT TO DO DIFFERENTLY"')
SKIP = Offer("skip", '{task} --reason "WHY"')
ATTEST = Offer("acceptance set", '--id {subject} --status passed --evidence "WHAT YOU SAW" {needs}')
APPROVE_BEADS = Offer("approve", "--beads {root}")
_APPROVE = Offer("approve", "{plan}")
_LOGS = Offer("logs", "{task}")
_WAIVE = Offer("waive", '{subject} --decision-ref "REF" --reason "WHY"')
_PARTIAL = Offer("land", "--partial")


def _answer(words: str) -> Offer:
    return Offer("answer", f"{{id}} {words}")


_JUDGE = Offer("diff", "{task}"), _answer("approve"), _answer('"WHAT TO CHANGE"')


class Trait(Flag):
    GUIDES = auto()  # An answer in words goes to the writer, who tries again.
    QUOTED = auto()  # The writer gets the request's own words too.
    ASSENT = auto()  # "approve" lets the work through.
    REVISED = auto()  # A later approval closes it, and what still holds is asked again.
    MOVED = auto()  # It may have come of the repository's absence.
    HOLDS = auto()  # While it is open, no task of the root is launched.


_NONE, _JUDGED = Trait(0), Trait.GUIDES | Trait.QUOTED | Trait.ASSENT


class Reason(StrEnum):
    """The values are in the journal and the API. `docs/requests.md` is made from this table."""

    wording: str
    offers: tuple[Offer, ...]
    traits: Trait

    def __new__(
        cls, value: str, wording: str, offers: tuple[Offer, ...], traits: Trait = _NONE
    ) -> Self:
        member = str.__new__(cls, value)
        member._value_, member.wording = value, wording
        member.offers, member.traits = offers, traits
        return member

    # fmt: off
    # These park one task.
    QUESTION = ("question", "A worker asks what only you can answer",
        (_answer('"YOUR ANSWER"'), SKIP), Trait.GUIDES | Trait.QUOTED)
    INVALID_RESULT = ("invalid-result", "A result is malformed, forged or from another model",
        (_LOGS, RETRY, SKIP), Trait.GUIDES)
    SAME_APPROACH_LIMIT = ("same-approach-limit", "One approach has failed too often",
        (GUIDED_RETRY, _LOGS, SKIP), Trait.GUIDES)
    CHECK_COULD_NOT_RUN = ("check-could-not-run", "The machine failed a check, not the work",
        (RECHECK, GUIDED_RETRY), Trait.REVISED | Trait.MOVED)
    LAUNCH_BLOCKED = ("launch-blocked", "A launch cannot start or go on",
        (RECHECK, SKIP), Trait.REVISED | Trait.MOVED)
    CONTINUATION_LIMIT = ("continuation-limit", "A launch was interrupted too often",
        (RECHECK, _LOGS, SKIP))
    REVIEW_UNAVAILABLE = ("review-unavailable", "A review gave no verdict",
        (RECHECK, _answer('"GUIDANCE"'), _LOGS))
    FINDINGS_NOT_REPRODUCED = ("findings-not-reproduced", "No finding of a review reproduces",
        _JUDGE, _JUDGED)
    CHANGES_REQUESTED = ("changes-requested", "A review task objects, and no writer follows it",
        (_answer("approve"), Offer("reject", 'TASK --redo --note "WHAT TO CHANGE"')), Trait.GUIDES)
    TESTS_CHANGED = ("tests-changed", "Work loses or changes tests, and no route can review it",
        _JUDGE, _JUDGED)
    LEFT_AS_BEFORE = ("left-as-before", "An agent left a file as before a sync or a revert",
        _JUDGE, _JUDGED)
    CLAIM_LOST = ("claim-lost", "Someone else has the task in the graph",
        (RECHECK, SKIP), Trait.REVISED)
    CANCELLED = ("cancelled", "You stopped the task, and its work is kept",
        (RETRY, SKIP), Trait.GUIDES)
    EXTERNAL_WAIT = ("external-wait", "The task waits for something outside",
        (_answer('"WHAT HAPPENED"'), SKIP))
    CI_GATE = ("ci-gate", "A gate has no pass, and waiting will not bring one",
        (RECHECK, RETRY, SKIP))
    CI_TRIAGE = ("ci-triage", "A gate is red, and no repair was approved in advance",
        (RETRY, Offer("ci watch", "--once"), SKIP))
    STUCK = ("stuck", "The task needs one that was rejected",
        (Offer("why", "{task}"), SKIP), Trait.REVISED)
    # These concern the root, a route or a row.
    PREFLIGHT = ("preflight", "A route, a tool or a skill is not ready",
        (RECHECK, _APPROVE), Trait.MOVED | Trait.HOLDS)
    BASELINE = ("baseline", "`setup` or `verify` fails on the approved commit",
        (RECHECK, _answer("proceed"), _APPROVE), Trait.HOLDS)
    LANDING_FAILED = ("landing-failed", "The staging branch cannot be moved",
        (RECHECK,), Trait.MOVED | Trait.HOLDS)
    LAUNCH_CAP = ("launch-cap", "The approved launches are used",
        (Offer("budget revise", '--new-cap {enough} --reason "WHY"'), _PARTIAL), Trait.HOLDS)
    SPEND_CAP = ("spend-cap", "`limits.spend_usd` is reached",
        (_APPROVE, _PARTIAL), Trait.HOLDS)
    DEADLINE = ("deadline", "The time given with `--until` has come",
        (Offer("start"), _PARTIAL), Trait.HOLDS)
    LOGIN = ("login", "A provider's login has expired",
        (Offer("login", "{subject}"), RECHECK))
    USAGE_LIMIT = ("usage-limit", "A usage limit resets in more than a day",
        (RECHECK, _APPROVE))
    UNKNOWN_MODEL = ("unknown-model", "A provider does not know a route's model",
        (_APPROVE, RECHECK))
    FINAL_CHECK = ("final-check", "A row fails on the final commit",
        (RECHECK, GUIDED_RETRY, _WAIVE))
    EVIDENCE_NEEDED = ("evidence-needed", "A row needs evidence that only you can give",
        (ATTEST, _WAIVE))
    CI_SUPERSEDE = ("ci-supersede", "A red gate's successor has passed",
        (Offer("ci supersede", '--gate {task} --successor {subject} --reason "WHY"'), SKIP))
    GRAPH_CHANGED = ("graph-changed", "The task graph differs from what was approved",
        (RECHECK, APPROVE_BEADS), Trait.MOVED)
    # fmt: on
