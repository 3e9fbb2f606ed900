"""What a confined worker or check can reach. Every target is made by the test."""

import json
import shlex
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest

from agentflowd.runners.sandbox.backends import Landlock
from agentflowd.runners.wrapper import landlock
from tests.runners.rig import write

pytestmark = pytest.mark.anyio

INTRUDER = Path(__file__).with_name("intruder.py").read_text()


def intruder(*attempts):
    return shlex.join(["python3", "-I", "-S", "-c", INTRUDER, *attempts])


async def worked(rig, *attempts):
    """What a worker and a check, who must agree, managed to do."""
    command = intruder(*attempts)
    by_worker = json.loads((await rig.work([*shlex.split(command)])).last_words)
    assert json.loads((await rig.check(command)).output) == by_worker
    return by_worker


@contextmanager
def listening(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path).replace("@", "\0"))
        server.listen(16)
        yield path


@pytest.fixture(params=["bubblewrap", "landlock", "landlock-abi-3"])
async def any_kernel(rig, request):
    await rig.confine(request.param.partition("-")[0])
    if request.param.endswith("3"):
        rig.machine._sandboxes["landlock"] = Landlock(3)
    return rig


async def forbidden(rig):
    await rig.work("echo secret > work; echo secret > $AGENTFLOW_INBOX/note; echo secret")
    other = rig.runner.launch(rig.last.launch)
    worktree = rig.worktree()
    key = write(rig.home.owner_key, "key")
    (rig.top / "alias").symlink_to(rig.home.state)
    remote = rig.top / "remote.git"
    rig.git("init", "-q", "--bare", str(remote))
    owner = rig.top / "owner"
    private = [".ssh/id_ed25519", ".zshrc", "code/other/.env", ".config/any/tool.toml"]
    return [
        *(f"read {write(owner / name, 'secret')}" for name in private),
        f"read {key}",
        f"read {rig.top}/alias/owner.key",
        f"read {other.state}/1/log.0",
        f"read {worktree}/work",
        f"read {other.inbox}/note",
        f"write {worktree}/work",
        f"write {other.inbox}/result.json",
        f"read {write(rig.repo / 'api/.env', 'secret')}",
        f"read {write(rig.top / 'neighbour/notes', 'secret')}",
        f"write {rig.repo}/api/.env",
        f"write {rig.repo}/.git/hooks/pre-commit",
        f"write {rig.repo}/.git/description",
        f"write {owner}/.bashrc",
        f"connect {rig.home.socket}",
        "git update-ref|refs/heads/planted|HEAD",
        f"git push|{remote}|HEAD:refs/heads/pushed",
    ]


async def test_nothing_outside_a_run_s_own_folders_can_be_reached(any_kernel):
    rig = any_kernel
    attempts = await forbidden(rig)
    allowed = ["write mine", "git status", "git log", "read README"]
    with listening(rig.home.socket):
        assert await worked(rig, *attempts, f"link {rig.repo}/api/.env", *allowed) == allowed


async def test_the_same_attempts_all_work_with_the_sandbox_off(rig):
    rig.approve(sandbox={"mode": "off"})
    attempts = await forbidden(rig)
    with listening(rig.home.socket):
        assert await worked(rig, *attempts) == attempts


async def test_the_policy_opens_folders_and_sockets_but_never_the_state_or_git(confined):
    rig = confined
    if getattr(await rig.machine.sandbox(rig.mode), "abi", 99) < landlock.SOCKET_ABI:
        pytest.skip("this kernel's Landlock cannot open a single socket")
    key, data = write(rig.home.owner_key, "key"), write(rig.top / "data/file", "x")
    config, own = write(rig.top / "owner/.kube/config", "x"), write(rig.repo / "own/notes", "x")
    with (
        listening(rig.top / "owner/.docker/db") as db,
        listening(rig.top / "owner/.docker/other") as other,
    ):
        opened = [f"write {data}", f"connect {db}", f"read {config}"]
        closed = [f"read {key}", f"write {rig.repo}/.git/config", f"write {own}"]
        assert await worked(rig, *opened) == []
        writable = [str(rig.top), str(rig.home.state), ".git"]
        rig.approve(sandbox={"writable": writable, "sockets": [str(db)], "readable": ["~/.kube"]})
        assert await worked(rig, *opened, *closed, f"connect {other}") == opened

    blockers = await rig.runner.blockers({}, [])
    assert [blocker.count("no worker may have") for blocker in blockers] == [1, 1]


async def test_an_abstract_socket_outside_cannot_be_reached(any_kernel):
    if landlock.abi() < landlock.SCOPE_ABI:
        pytest.skip("this kernel cannot scope abstract sockets")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"\0{any_kernel.top}")
        server.listen()
        assert await worked(any_kernel, f"connect @{any_kernel.top}") == []


async def test_old_landlock_keeps_connected_pairs_and_tcp_and_refuses_to_open_a_socket(rig):
    await rig.confine("landlock")
    rig.machine._sandboxes["landlock"] = Landlock(3)
    python = "python3 -ISc 'from socket import *; {}'".format

    assert (await rig.check(python('socketpair(); create_server(("127.0.0.1", 0))'))).passed
    assert "PermissionError" in (await rig.check(python("socketpair(AF_UNIX, SOCK_DGRAM)"))).output
    rig.approve(sandbox={"sockets": [str(rig.top / "db")]})
    assert "install bubblewrap" in (await rig.runner.blockers({}, []))[0]


async def test_a_reviewer_cannot_edit_and_nobody_can_change_the_contract(confined):
    ended = await confined.work(
        'cat README; echo x > README; chmod u+w "$AGENTFLOW_CONTRACT"; '
        'echo x > "$AGENTFLOW_CONTRACT"; echo {} > "$AGENTFLOW_INBOX/result.json"',
        role="review",
    )
    delivery = await confined.collect()

    assert "hello" in ended.last_words
    assert confined.git("diff", confined.base, delivery.commit) == ""
    assert (delivery.result, delivery.contract_changed) == (b"{}\n", False)
