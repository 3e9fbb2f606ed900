"""One performer for each effect: it acts, and gives back the rule that commits what it saw."""

from collections.abc import Awaitable, Callable
from typing import Any

from agentflowd.core import effects
from agentflowd.core.gates import AwaitRerun, PushGate, WatchGate
from agentflowd.core.traversal import Rule
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects import (
    branch,
    checks,
    chores,
    claims,
    gates,
    graph,
    inbox,
    integrate,
    prepare,
    sessions,
    waits,
)

PERFORMERS: dict[type[effects.Effect], Callable[[Context, Any], Awaitable[Rule]]] = {
    effects.OpenBranch: branch.open_branch,
    effects.Preflight: prepare.preflight_root,
    effects.SeekHosts: checks.seek_hosts,
    effects.Baseline: checks.check_baseline,
    effects.Claim: graph.claim,
    effects.Prepare: prepare.prepare_launch,
    effects.Run: sessions.watch,
    effects.Collect: inbox.collect,
    effects.Draft: chores.draft,
    effects.CheckWork: checks.check_work,
    effects.WeighReview: checks.weigh_review,
    effects.Integrate: integrate.integrate,
    effects.Advance: branch.advance,
    effects.FinalCheck: checks.check_final,
    effects.Record: graph.record,
    effects.Survey: graph.survey,
    effects.KeepClaims: claims.keep_claims,
    effects.Wake: waits.wake,
    effects.AwaitLogin: waits.await_login,
    effects.Notify: waits.notify,
    PushGate: gates.push,
    WatchGate: gates.watch,
    AwaitRerun: gates.watch,
}
