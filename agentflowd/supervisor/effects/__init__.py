"""One performer for each effect: it acts, and gives back the rule that commits what it saw."""

from collections.abc import Awaitable, Callable
from typing import Any

from agentflowd.core.ci.gates import AwaitRerun, PushGate, WatchGate
from agentflowd.core.model import effects
from agentflowd.core.traversal import Rule
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects import (
    branch,
    checks,
    gates,
    graph,
    merge_queue,
    prepare,
    syncs_and_reverts,
    waits_and_notices,
    workers,
)

PERFORMERS: dict[type[effects.Effect], Callable[[Context, Any], Awaitable[Rule]]] = {
    effects.OpenBranch: branch.open_branch,
    effects.Preflight: prepare.preflight_root,
    effects.SeekHosts: checks.seek_hosts,
    effects.SetUpBase: checks.set_up_base,
    effects.Baseline: checks.check_baseline,
    effects.Claim: graph.claim,
    effects.Prepare: prepare.prepare_launch,
    effects.Run: workers.watch,
    effects.Collect: workers.collect,
    effects.Draft: syncs_and_reverts.draft,
    effects.CheckWork: checks.check_work,
    effects.TryBase: checks.try_base,
    effects.VerifyAhead: checks.verify_ahead,
    effects.WeighReview: checks.weigh_review,
    effects.Integrate: merge_queue.integrate,
    effects.Advance: branch.advance,
    effects.FinalCheck: checks.check_final,
    effects.RecordInGraph: graph.record,
    effects.Survey: graph.survey,
    effects.KeepClaims: graph.keep_claims,
    effects.Wake: waits_and_notices.wake,
    effects.AwaitLogin: waits_and_notices.await_login,
    effects.Notify: waits_and_notices.notify,
    PushGate: gates.push,
    WatchGate: gates.watch,
    AwaitRerun: gates.watch,
}
