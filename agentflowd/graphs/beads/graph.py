"""An approved Beads root, as a `ports.Graph`."""

from collections.abc import Collection, Mapping
from functools import partial

import anyio

from agentflowd.core.common import Refusal, digest
from agentflowd.core.model import Root
from agentflowd.core.model.facts import Entry, Node
from agentflowd.graphs.beads.bd import ACTOR, LEASES, Bd, unconfirmed
from agentflowd.graphs.beads.bead import Bead, Beads, Source
from agentflowd.graphs.beads.lease import Holder, Lease
from agentflowd.ports import Clock, Unavailable

_COMMENT_BYTES = 30_000  # Before 1.0.5, bd takes 64 KB at most.
_REASON_CHARS = 200
# bd gives this reason when it closes an epic with its last child. Our final check is still to come.
_CLOSED_BY_BD = "all steps complete"


class BeadsGraph:
    def __init__(self, bd: Bd, source: Source, holder: Holder, clock: Clock) -> None:
        self._bd, self._source, self._clock = bd, source, clock
        self._lease = Lease(bd, holder, clock)
        self._actors = f"{ACTOR}:{source.root}:"
        # Each operation is several calls, and must not see another's half-way state.
        self._turn = anyio.Lock()

    @classmethod
    def of(cls, root: Root, clock: Clock) -> "BeadsGraph":
        """Good for the root's present approval and epoch."""
        source = Source.model_validate_json(root.approval.source or "")
        journal = digest(f"{root.id} {root.approved_at}")[-8:]
        holder = Holder(journal, root.epoch, root.proof_digest[-8:])
        return cls(Bd(source.workspace, root.approval.path), source, holder, clock)

    async def listing(self) -> list[Node]:
        async with self._turn:
            beads = await self._look()
        root, source = self._root(beads), self._source
        parents = beads.below(root.id)
        # bd hides a failure to load the edges, and lists every bead without any.
        if not any(bead.dependencies for bead in beads.values()):
            raise Unavailable(f"bd listed no links, so what is under {root.id} is unknown.")
        nodes = [Node(id="", parent=None, closed=root.closed, changed=source.changed(root))]
        for name, parent in parents.items():
            bead = beads[name]
            if name in source.tasks or (not bead.closed and (bead.is_work or bead.is_gate)):
                nodes.append(
                    Node(
                        id=source.tasks.get(name, name),
                        parent=source.tasks.get(parent, ""),
                        closed=bead.closed,
                        changed=source.changed(bead),
                        awaited=bead.is_gate,
                    )
                )
        outside = (name for name in beads.open_blockers(root.id) if name not in parents)
        return nodes + [Node(id=name, parent="", closed=False, awaited=True) for name in outside]

    async def claim(self, task: str, actor: str) -> None:
        # A task that the daemon added has no bead, and needs only the lease.
        name, actor = self._source.beads.get(task), self._actors + actor
        async with self._turn:
            beads = await self._surroundings(name or self._source.root)
            await self._lease.hold(self._root(beads))
            if name is None:
                return
            self._refuse_unless_ready(name, beads)
            if _holds(actor, beads[name]):
                return
            if beads[name].assignee:
                await self._unclaim(beads[name])
            complaint = await self._bd.write("update", name, "--claim", actor=actor)
            # `--claim` ignores blockers, and one may have come since the first look.
            beads = await self._surroundings(name, beads)
            try:
                self._refuse_unless_ready(name, beads)
            except Refusal:
                if _holds(actor, beads.get(name)):
                    await self._unclaim(beads[name])
                raise
            if not _holds(actor, beads[name]):
                raise unconfirmed(f"the claim on {name}", complaint)

    async def record(self, entry: Entry) -> None:
        root = self._source.root
        name = self._source.beads.get(entry.task, "") if entry.task else root
        async with self._turn:
            beads = await self._look({root, name or root})
            self._lease.refuse_rivals(self._root(beads))
            # The story of a task without a bead, added or deleted, is told on the root.
            bead = beads.get(name)
            text = entry.text if bead else f"{entry.task}: {entry.text}"
            place, mark = name if bead else root, f"[agentflow {entry.key}]"
            if await self._has_comment(place, mark):
                return
            if bead and (entry.closes or entry.reopens):
                await self._settle(bead, entry)
            # Written last, so the comment stands for the whole entry.
            text = text.encode()[:_COMMENT_BYTES].decode(errors="ignore")
            complaint = await self._bd.write_file(
                "comments", "add", place, "--file", content=f"{text}\n\n{mark}"
            )
            if not await self._has_comment(place, mark):
                raise unconfirmed(f"the comment on {place}", complaint)

    async def keep(self, claims: Mapping[str, str]) -> dict[str, str]:
        names = {task: self._source.beads[task] for task in claims if task in self._source.beads}
        async with self._turn:
            beads = await self._look({self._source.root, *names.values()})
            await self._lease.hold(self._root(beads))
            lost = {}
            for task, name in names.items():
                actor = self._actors + claims[task]
                if not _holds(actor, beads.get(name)):
                    lost[task] = _how_lost(name, beads.get(name))
                elif await self._bd.version() >= LEASES:
                    # If this fails and the claim goes, the next look finds that out.
                    await self._bd.write("heartbeat", name, actor=actor)
        return lost

    async def release(self, but: Collection[str]) -> None:
        async with self._turn:
            beads = await self._look()
            root = self._root(beads)
            self._lease.refuse_rivals(root)
            for bead in beads.values():
                if (
                    self._is_ours(bead)
                    and not bead.closed
                    and self._source.tasks.get(bead.id) not in but
                ):
                    await self._unclaim(bead)
            await self._lease.release(root)

    async def _look(self, names: Collection[str] | None = None) -> Beads:
        """These beads, the root among them, or all. A root that bd closed is opened again first."""
        read = partial(self._bd.some, names) if names else self._bd.everything
        if _closed_by_bd(self._root(beads := await read())):
            complaint = await self._bd.write("reopen", self._source.root)
            if _closed_by_bd(self._root(beads := await read())):
                raise unconfirmed(f"{self._source.root} as open", complaint)
        return beads

    def _root(self, beads: Beads) -> Bead:
        if self._source.root not in beads:
            raise Unavailable(f"{self._bd.workspace} does not list the root {self._source.root}.")
        return beads[self._source.root]

    def _is_ours(self, bead: Bead) -> bool:
        """Under the root's lease, any controller's claim for this root is ours to replace."""
        return bead.assignee.startswith(self._actors)

    async def _surroundings(self, name: str, seen: Collection[str] = ()) -> Beads:
        """A bead with its ancestors and their blockers, without reading the whole workspace."""
        asked = {name, self._source.root, *seen}
        while True:
            beads = await self._look(asked)
            lineage = beads.lineage(name)
            if any(bead.targets("waits-for") for bead in lineage):
                return await self._look()
            linked = {other for bead in lineage for other in bead.parents + beads.blockers(bead)}
            if linked <= asked:
                return beads
            asked |= linked

    def _refuse_unless_ready(self, name: str, beads: Beads) -> None:
        if obstacle := self._obstacle(name, beads):
            raise Refusal("claim-lost", obstacle)

    def _obstacle(self, name: str, beads: Beads) -> str | None:
        approve = f"`agentflowctl approve --beads {self._source.root}`"
        if name not in beads:
            return f"{name} was deleted from Beads. {approve} takes it out of the plan."
        bead, lineage = beads[name], beads.lineage(name)
        for member in lineage:
            if self._source.changed(member):
                return f"{member.id} changed after approval. Undo that, or {approve}."
            if member.defer_until and member.defer_until.timestamp() > self._clock.now():
                return f"{member.id} is deferred. `bd undefer {member.id}` releases it."
        for member in (bead, self._root(beads)):
            if member.closed:
                return (
                    f"{member.id} was closed by hand, which is not accepted work. "
                    f"`bd reopen {member.id}` lets it run."
                )
        if bead.assignee and not self._is_ours(bead):
            return f"{name} is assigned to {bead.assignee}. {_freeing(name)}"
        if bead.status != "open" and not (bead.status == "in_progress" and self._is_ours(bead)):
            return f"{name} is {bead.status} in Beads. {_freeing(name)}"
        if blockers := beads.open_blockers(name):
            return f"{name} waits in Beads for {', '.join(blockers)}. Close or unlink that first."
        return None

    async def _unclaim(self, bead: Bead) -> None:
        guard = [f"--if-assignee={bead.assignee}"] if await self._bd.version() >= LEASES else []
        await self._bd.write(
            "update", bead.id, "--status=open", "--assignee=", *guard, actor=bead.assignee
        )

    async def _settle(self, bead: Bead, entry: Entry) -> None:
        reason = entry.text.partition("\n")[0][:_REASON_CHARS].replace("\0", "").strip()
        # Rejected work must not go on saying that it landed, and bd may keep a first reason.
        outdated = self._is_ours(bead) and bead.close_reason != reason
        reopens, complaint = bead.closed and (entry.reopens or outdated), ""
        if reopens:
            complaint = await self._bd.write("reopen", bead.id)
        if entry.closes and (reopens or not bead.closed):
            # Forced, because a task may be skipped while it is blocked; and as its assignee,
            # because from 1.3 only that actor may close.
            actor = bead.assignee if self._is_ours(bead) else ACTOR
            complaint = await self._bd.write(
                "close", bead.id, "--force", f"--reason={reason}", actor=actor
            )
        beads = await self._look({self._source.root, bead.id})
        if bead.id not in beads or beads[bead.id].closed != entry.closes:
            raise unconfirmed(f"{bead.id} as {'closed' if entry.closes else 'open'}", complaint)

    async def _has_comment(self, name: str, mark: str) -> bool:
        # Only at the end: a worker's words, which come before it, cannot pass for a mark.
        return any(text.rstrip().endswith(mark) for text in await self._bd.comments(name))


def _holds(actor: str, bead: Bead | None) -> bool:
    return bead is not None and (bead.status, bead.assignee) == ("in_progress", actor)


def _closed_by_bd(root: Bead) -> bool:
    return root.closed and root.close_reason == _CLOSED_BY_BD


def _freeing(name: str) -> str:
    return f"`bd update {name} --status open --assignee ''` frees it (from bd 1.3, add --force)."


def _how_lost(name: str, bead: Bead | None) -> str:
    if bead is None:
        return f"{name} was deleted from Beads."
    if bead.closed:
        return f"{name} was closed by hand, which is not accepted work."
    return f"{name} was reclaimed: it is now {bead.status}, with {bead.assignee or 'nobody'}."
