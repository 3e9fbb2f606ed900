"""What a run gets of the owner's home, and what it may leave in its own."""

import os

import pytest

from tests.runners.rig import write

pytestmark = pytest.mark.anyio


async def test_the_home_is_writable_and_keeps_only_what_setup_left(confined):
    rig = confined
    rig.approve(setup="mkdir ~/.any && echo good > ~/.any/file")

    assert (await rig.check("echo evil | tee ~/.any/file ~/.other")).passed
    assert (await rig.check("cat ~/.any/file ~/.other 2>&-; :")).output == "good\n"
    assert os.listdir(rig.top / "owner") == []


async def test_a_link_left_in_the_home_does_not_steer_the_daemon(confined):
    rig, outside = confined, confined.top / "outside"
    outside.mkdir()
    write(rig.top / "owner/.config/pip/pip.conf", "[global]\n")
    rig.approve(setup=f"rm -r ~/.config && ln -s {outside} ~/.config")

    assert (await rig.check("true")).passed
    assert os.listdir(outside) == []


async def test_an_opened_path_is_found_in_the_run_s_home_and_a_hidden_one_is_named(confined):
    rig = confined
    config = write(rig.top / "owner/.kube/config", "mine\n")

    assert (await rig.check("cat ~/.kube/config")).output.endswith(f'readable = ["{config}"]\n')
    rig.approve(sandbox={"readable": ["~/.kube"]})
    assert (await rig.check("cat ~/.kube/config")).output == "mine\n"


async def test_verify_may_name_a_program_from_the_home(confined):
    write(confined.top / "owner/apps/tool/bin/start", "#!/bin/sh\necho works\n")
    confined.approve(verify="~/apps/tool/bin/start")

    assert (await confined.check("~/apps/tool/bin/start")).output == "works\n"


async def test_certificates_browsers_and_chosen_versions_arrive(confined, monkeypatch):
    rig, owner = confined, confined.top / "owner"
    monkeypatch.delenv("PLAYWRIGHT_BROWSERS_PATH", raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(write(owner / "my certs/a.pem", "a")))
    monkeypatch.setenv("PYENV_VERSION", "d")
    write(owner / ".npmrc", f"cafile={write(owner / 'certs/b.pem', 'b')}\n")
    write(owner / ".cache/ms-playwright/chromium-1/chrome", "c")

    run = await rig.check(
        'cat "$SSL_CERT_FILE" $(cut -d= -f2 ~/.npmrc) $PLAYWRIGHT_BROWSERS_PATH/*/chrome; '
        "echo $PYENV_VERSION"
    )

    assert run.output == "abcd\n"
