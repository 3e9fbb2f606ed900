"""The owner, who calls the API's own handlers: at random first, and then helpfully."""

import json
import shlex

import anyio

from agentflowd.api.routes import acceptance, budget, ci, land, requests, run
from agentflowd.core.chat import native_lane
from agentflowd.core.common import Refusal
from agentflowd.core.model import Decision, Phase
from agentflowd.core.owner import approval as approving
from agentflowd.core.proof import rows
from agentflowd.core.staging import ready_to_land
from agentflowd.supervisor.operations import native as lane
from agentflowd.views import status
from agentflowd.views.events import event_view
from agentflowd.views.requests import open_requests
from tests.simulation import plans

WHY = {"reason": "Because", "decision_ref": "D-1"}


class Owner:
    def __init__(self, simulation):
        self._simulation, self._fate = simulation, simulation.fate

    async def post(self, handler, body=None):
        async def command(supervisor):
            view = await (handler(supervisor, body) if body else handler(supervisor))
            list(view.lines())

        return await self._simulation.call(command)

    async def start(self, **options):
        return await self.post(run.start, run.Start(**options))

    async def pause(self):
        return await self.post(run.pause)

    async def cancel(self, task=None):
        return await self.post(run.cancel, run.Cancel(task=task))

    async def answer(self, request, text):
        return await self.post(requests.answer, requests.Answer(id=request, text=text))

    async def retry(self, task, **options):
        return await self.post(requests.retry, requests.Retry(task=task, **options))

    async def recheck(self, task=None):
        return await self.post(requests.recheck, requests.Recheck(task=task))

    async def skip(self, task, **options):
        return await self.post(requests.skip, requests.Skip(task=task, **WHY, **options))

    async def reject(self, task, **options):
        return await self.post(requests.reject, requests.Reject(task=task, **WHY, **options))

    async def set_cap(self, cap):
        return await self.post(budget.revise_budget, budget.NewCap(new_cap=cap, **WHY))

    async def waive(self, row):
        return await self.post(acceptance.waive, acceptance.WaiverOrder(id=row, **WHY))

    async def attest(self, row, status="passed", lane="manual-ui"):
        seen = {"evidence": "Seen", "evidence_lane": lane}
        return await self.post(
            acceptance.set_row, acceptance.Attestation(id=row, status=status, **seen)
        )

    async def sync(self):
        return await self.post(land.sync, land.Sync())

    async def land(self, *, agree=False, **options):
        resolved = ready_to_land.resolutions(self._simulation.root) if agree else ()
        accept = tuple(task.kept.commit for task in resolved)
        self._simulation.judge.accepted.update(accept)
        return await self.post(land.land, land.Land(accept=accept, **options))

    async def revise(self, approval):
        def rule(root):
            return approving.revise(root, approval, "owner")

        return await self._simulation.call(lambda supervisor: supervisor.command(rule))

    async def take_over(self):
        return await self._simulation.call(lambda supervisor: supervisor.reopen(take_over=True))

    async def look(self):
        async def root_status(supervisor):
            with anyio.fail_after(10):
                return await status.root_status(supervisor, name_root=False)

        return await self.post(root_status)

    async def read_events(self):
        async def read(supervisor):
            expected = after = self._fate.randint(0, len(self._simulation.judge.records))
            async for records in supervisor.records(after, lambda: False):
                for record in records:
                    expected += 1
                    same = record == self._simulation.judge.records[expected - 1]
                    self._fate.require(same, f"event {expected} is streamed wrongly")
                    event_view(supervisor.root, record)

        return await self._simulation.call(read)

    def whims(self):
        """Every command, with arguments that need not fit the state."""
        fate, root = self._fate, self._simulation.root
        task, coin = fate.choice(list(root.tasks)), fate.random() < 0.5
        done = [each.id for each in root.tasks.values() if each.stage.name == "done"]
        row = fate.choice([row.key for row in rows.required(root)] or ["G9"])
        approach = budget.ApproachRecord(
            approach=task, outcome="failure" if coin else "decision", **WHY
        )
        new_row = acceptance.NewRow(id=f"N{fate.randrange(2)}", text="Sound", check="verify")
        return {
            "pause": self.pause,
            "start": self.start,
            "start-once": lambda: self.start(once=True),
            "start-until": lambda: self.start(until=self._simulation.clock.now() + 30),
            "cancel": self.cancel,
            "cancel-task": lambda: self.cancel(task),
            "retry": lambda: self.retry(task, note="Again" * coin),
            "allow": lambda: self.retry(task, allow=("common",)),
            "recheck": lambda: self.recheck(task if coin else None),
            "skip": lambda: self.skip(task, with_dependants=coin),
            "reject": lambda: self.reject(fate.choice(done or [task]), redo=coin),
            "budget": lambda: self.set_cap(root.spent + fate.randint(-1, 4)),
            "approach": lambda: self.post(budget.record_approach, approach),
            "waive": lambda: self.waive(row),
            "attest": lambda: self.attest(row, "passed" if coin else "failed"),
            "add-row": lambda: self.post(acceptance.create_row, new_row),
            "answer": self._answer_anything,
            "revise": self._revise_somehow,
            "native": lambda: self._work_natively(task),
            "sync": self.sync,
            "land": lambda: self.land(partial=coin, agree=fate.random() < 0.7),
            "squash": lambda: self.land(partial=coin, agree=True, squash=True),
            "takeover": self.take_over,
            "status": self.look,
            "events": self.read_events,
        }

    async def help(self):
        """Type a command that the root offers. Gives the command, with its refusal if any."""
        supervisor = self._simulation.supervisor
        if supervisor.phase in (Phase.APPROVED, Phase.RUNNING, Phase.PAUSED, Phase.CANCELLED):
            return "start", await self.start()
        asked = open_requests(supervisor, name_root=False)
        offered = [command for request in asked for command in request.commands]
        known = [command for command in offered if self._typed(command)] or ["agentflowctl start"]
        # Skipping everything would reach the goal too easily.
        weights = [1 if " skip " in command else 6 for command in known]
        [command] = self._fate.choices(known, weights)
        return command, await self._typed(command)()

    def _typed(self, command):
        match shlex.split(command)[1:]:
            case ["start"]:
                return self.start
            case ["takeover"]:
                return self.take_over
            case ["recheck"] if not self._simulation.supervisor.problem:
                return self.recheck
            case ["answer", request, text]:
                return lambda: self.answer(request, text)
            case ["retry", task, *note]:
                return lambda: self.retry(task, note="".join(note[1:]))
            case ["skip", task, *_]:
                return lambda: self.skip(task)
            case ["waive", row, *_]:
                return lambda: self.waive(row)
            case ["acceptance", "set", "--id", row, *words]:
                return lambda: self.attest(row, lane=words[words.index("--evidence-lane") + 1])
            case ["budget", "revise", "--new-cap", cap, *_]:
                return lambda: self.set_cap(int(cap))
            case ["ci", "supersede", "--gate", gate, "--successor", heir, *_]:
                return lambda: self.post(
                    ci.supersede, ci.Supersede(gate=gate, successor=heir, **WHY)
                )
            case ["approve", *_]:
                return self._lift_spend_cap
        return None

    async def _lift_spend_cap(self):
        approval = self._simulation.root.approval
        limits = approval.policy.limits.model_copy(update={"spend_usd": None})
        policy = approval.policy.model_copy(update={"limits": limits})
        return await self.revise(approval.model_copy(update={"policy": policy}))

    async def _work_natively(self, name):
        """A subagent of the owner's chat claims a task, and delivers twice over or gives up."""
        git, fate = self._simulation.repository, self._fate

        async def subagent(supervisor):
            token, base = await lane.claim(supervisor, name, None), supervisor.root.tip
            await lane.approve(
                supervisor, name, "claude", base, Decision(by="owner", reference="D")
            )
            task = supervisor.root.task(name)
            if not task.native.terms:
                return
            result = native_lane.template(supervisor.root, task, task.native.terms)
            edit = {plans.file_of(name): f"{fate.first_of('wrong') or 'good'} by {task.actor}\n"}
            result["head"] = git.commit(git.files(base) | edit, [base])
            for row in result["acceptance"]:
                row |= {"status": "passed", "evidence": "Seen"}
            await anyio.sleep(fate.around(20))
            for _ in range(fate.randint(0, 2)):
                await lane.accept(supervisor, name, json.dumps(result).encode(), token)

        await self._simulation.call(subagent)

    async def end_native_claims(self):
        """No timer ends one: a claim that its subagent left open is the owner's to cancel."""
        for task in list(self._simulation.root.tasks.values()):
            while task.stage.name == "native" or getattr(task.stage, "launch", "") is None:
                if isinstance(await self.cancel(task.id), Refusal):
                    return
                await anyio.sleep(10)

    async def _answer_anything(self):
        if open_now := list(self._simulation.root.requests):
            await self.answer(self._fate.choice(open_now), self._fate.choice(("approve", "No")))

    async def _revise_somehow(self):
        if approval := plans.revised(self._fate, self._simulation.root.approval):
            await self.revise(approval)
