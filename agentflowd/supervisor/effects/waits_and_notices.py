"""Waiting for a time or for a login, and telling the owner."""

from agentflowd.core.flow import requests
from agentflowd.core.model import Route, effects
from agentflowd.core.model.events.root import Notified
from agentflowd.core.traversal import Rule, just
from agentflowd.supervisor.context import Context


async def wake(context: Context, effect: effects.Wake) -> Rule:
    await context.clock.sleep_until(effect.at)
    return just()


async def await_login(context: Context, effect: effects.AwaitLogin) -> Rule:
    hold = context.root.holds[effect.topic]
    # A revision may have taken the route out while its provider is still held.
    bare = Route.model_validate({"provider": effect.topic.removeprefix("provider:")})
    route = context.root.policy.routes.get(hold.route, bare)
    await context.runner().await_login(route, hold.since)
    return lambda root: requests.close_topics(root, effect.topic)


async def notify(context: Context, effect: effects.Notify) -> Rule:
    await context.world.notify(effect.notice)
    return just(Notified(key=effect.notice.key))
