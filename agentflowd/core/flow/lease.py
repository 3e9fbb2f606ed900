"""One controller per root. A restart proves that it is the same one; a takeover says it is not."""

from hmac import compare_digest

from pydantic import Field, StrictInt

from agentflowd.core.common import Refusal, Value, digest
from agentflowd.core.flow import attempts
from agentflowd.core.model import Events, Root
from agentflowd.core.model.events.root import Leased

_TAKE_OVER = "If no other daemon should have this root, run `agentflowctl takeover`."


class Resume(Value):
    """What a controller keeps, outside the journal, to prove who it is."""

    controller: str
    continuity: str
    epoch: StrictInt = Field(ge=1)
    proof: str = Field(repr=False)


def successor(root: Root, controller: str, proof: str, continuity: str | None = None) -> Resume:
    return Resume(
        controller=controller,
        continuity=continuity or root.continuity,
        epoch=root.epoch + 1,
        proof=proof,
    )


def check_resume(root: Root, held: Resume, controller: str) -> None:
    def refuse(reason: str, cause: str) -> Refusal:
        return Refusal(reason, f"{root.id} cannot be resumed: {cause}. {_TAKE_OVER}")

    if {held.controller, controller} != {root.controller} or held.continuity != root.continuity:
        raise refuse("other-controller", "its lease belongs to another controller")
    if held.epoch > root.epoch:
        raise refuse("future-epoch", f"the journal ends at epoch {root.epoch}, not {held.epoch}")
    if held.epoch < root.epoch or not compare_digest(digest(held.proof), root.proof_digest):
        raise refuse("wrong-proof", "the resume proof is not the current one")
    for launch in root.index.live.values():
        if not launch.stopping and not attempts.holds_claim(root, launch):
            raise refuse("changed-claim", f"the claim of launch {launch.id} has changed")


def take(root: Root, resume: Resume) -> Events:
    """Begin the next epoch. Under a new continuity the old workers are saved and ended."""
    takes_over = resume.continuity != root.continuity
    yield Leased(
        controller=resume.controller,
        continuity=resume.continuity,
        new_epoch=resume.epoch,
        proof_digest=digest(resume.proof),
    )
    if takes_over:
        yield from attempts.stop_all(root)


def fence(root: Root, epoch: int) -> None:
    if epoch != root.epoch:
        raise Refusal("stale-epoch", f"epoch {epoch} has been replaced by epoch {root.epoch}")
