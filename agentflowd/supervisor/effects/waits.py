"""Waiting for a time or for a login, and telling the owner."""

from agentflowd.core import effects, requests
from agentflowd.core.events.root import Notified
from agentflowd.core.policy import Route
from agentflowd.core.traversal import Rule, just
from agentflowd.supervisor.context import Context


async def wake(context: Context, effect: effects.Wake) -> Rule:
    await context.clock.sleep_until(effect.at)
    return just()


async def await_login(context: Context, effect: effects.AwaitLogin) -> Rule:
    hold = context.root.holds[effect.topic]
    route = Route.model_validate({"provider": effect.topic.partition(":")[2]})
    await context.runner().await_login(
        context.root.policy.routes.get(hold.route, route), hold.since
    )
    return lambda root: requests.close_topics(root, effect.topic)


async def notify(context: Context, effect: effects.Notify) -> Rule:
    await context.world.notify(effect.notice)
    return just(Notified(key=effect.notice.key))
