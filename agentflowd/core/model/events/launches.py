"""Events of launches, of the providers that serve them, and of the hosts that runs reach."""

from typing import Annotated

from agentflowd.core.common.base import IN_BLOB
from agentflowd.core.model.events import Event
from agentflowd.core.model.facts import Exit, Usage
from agentflowd.core.model.field_types import Axis, Role
from agentflowd.core.model.records import Grant, Hold
from agentflowd.core.model.route_rules import served_matches
from agentflowd.core.model.state import Root
from agentflowd.core.model.task_state import Launch, LaunchOutcome


class LaunchReserved(Event):
    launch: str
    task: str
    role: Role
    route: str
    attempt: int
    axis: Axis | None = None
    on_allowance: bool = False

    def apply(self, root: Root, at: float) -> None:
        task, route = root.tasks[self.task], root.policy.routes[self.route]
        root.launches[self.launch] = root.index.live[self.launch] = Launch(
            id=self.launch,
            task=self.task,
            role=self.role,
            axis=self.axis,
            attempt=self.attempt,
            generation=task.generation,
            continuity=root.continuity,
            route=self.route,
            provider=route.provider,
            model=route.model,
            on_allowance=self.on_allowance,
        )
        task.launches.append(self.launch)
        root.charge(root.launches[self.launch], 1)


class LaunchAuthorised(Event):
    launch: str
    base: str
    contract_digest: str
    grant: Annotated[Grant, *IN_BLOB]
    pane: str | None = None

    def apply(self, root: Root, at: float) -> None:
        launch = root.launches[self.launch]
        launch.stage, launch.started = "running", at
        launch.grant, launch.contract_digest = self.grant, self.contract_digest
        launch.provider, launch.model = self.grant.route.provider, self.grant.route.model
        launch.runner, launch.session, launch.pane = self.grant.runner, self.grant.resume, self.pane


class LaunchStopping(Event):
    launch: str

    def apply(self, root: Root, at: float) -> None:
        launch = root.launches[self.launch]
        launch.stopping = True
        if launch.stage == "suspended":
            launch.stage = "exited"


class LaunchExited(Event):
    launch: str
    exit: Exit
    continues: bool = False

    def apply(self, root: Root, at: float) -> None:
        launch = root.launches[self.launch]
        launch.stage = "suspended" if self.continues else "exited"
        if self.continues:
            launch.interruptions += 1
        launch.exit = self.exit
        launch.session = self.exit.session
        # One run on another model taints the launch, whatever serves its continuation.
        earlier = launch.served_model
        if not (earlier and launch.grant) or served_matches(launch.grant.route, earlier):
            launch.served_model = self.exit.served_model or earlier
        if total := self.exit.usage:
            session = launch.session or launch.id
            used = total.since(root.session_usage.get(session, Usage()))
            root.session_usage[session] = total
            launch.usage = used.plus(launch.usage or Usage())
            root.spend_usd += used.list_price_usd or 0


class LaunchContinued(Event):
    launch: str

    def apply(self, root: Root, at: float) -> None:
        launch = root.launches[self.launch]
        launch.stage, launch.exit = "running", None
        launch.run += 1


class InterruptionsForgiven(Event):
    launch: str

    def apply(self, root: Root, at: float) -> None:
        root.launches[self.launch].interruptions = 0


class LaunchEnded(Event):
    """The launch's contract is spent."""

    launch: str
    outcome: LaunchOutcome
    result_digest: str | None = None
    refusal: str | None = None

    def apply(self, root: Root, at: float) -> None:
        launch = root.index.live.pop(self.launch)
        launch.stage, launch.ended, launch.grant, launch.exit = "ended", at, None, None
        launch.outcome, launch.result_digest = self.outcome, self.result_digest
        if self.outcome == "unstarted":
            root.charge(launch, -1)


class HoldPlaced(Event):
    topic: str
    hold: Hold

    def apply(self, root: Root, at: float) -> None:
        root.holds[self.topic] = self.hold


class HoldLifted(Event):
    topic: str

    def apply(self, root: Root, at: float) -> None:
        del root.holds[self.topic]


class FallbackTaken(Event):
    route: str
    fallback: str

    def apply(self, root: Root, at: float) -> None:
        root.fallbacks[self.route] = self.fallback
        root.note(None, f"Route {self.route} is stopped; its fallback {self.fallback} takes over.")


class HostsLearnt(Event):
    hosts: tuple[str, ...]

    def apply(self, root: Root, at: float) -> None:
        root.hosts += self.hosts


class HostsSought(Event):
    """A revision's `setup` and `verify` have run on its approved commit."""

    def apply(self, root: Root, at: float) -> None:
        root.seeks_hosts = False


class HostsDenied(Event):
    hosts: tuple[str, ...]
    task: str | None = None  # None: to a check.

    def apply(self, root: Root, at: float) -> None:
        root.denied_hosts |= dict.fromkeys(self.hosts, self.task)
