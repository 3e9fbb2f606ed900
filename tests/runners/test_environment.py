import re

import pytest

pytestmark = pytest.mark.anyio


async def test_only_allowed_and_named_variables_are_passed_on(rig, monkeypatch):
    names = ["GH_TOKEN", "ANTHROPIC_API_KEY", "NOTIFY_SOCKET", "ROUTE", "DATABASE", "HOSTED", "TZ"]
    for name in names:
        monkeypatch.setenv(name, "x")
    rig.approve(sandbox={"env": ["DATABASE"], "hosted_env": ["HOSTED"]})

    def seen(output):
        return set(re.findall(r"^(\w+)=", output, re.M)) & set(names)

    assert seen((await rig.check("env")).output) == {"TZ", "DATABASE"}
    assert seen((await rig.check("env", hosted=True)).output) == {"TZ", "DATABASE", "HOSTED"}
    await rig.work("env", env=["ROUTE"])
    assert seen(await rig.log(rig.last)) == {"TZ", "DATABASE", "ROUTE"}
