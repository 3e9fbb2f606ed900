"""What a real run under bubblewrap can reach."""

import os
import shlex
import socket

import pytest

from agentflowd.core.model import Policy
from agentflowd.places import Home
from agentflowd.runners.machine import Machine
from agentflowd.runners.network import notes, reach
from agentflowd.runners.wrapper.order import WrapperOrder
from tests.runners.network.servers import ELSEWHERE, Internet
from tests.runners.rig import PATH, write
from tests.support.tools import system_tool

pytestmark = pytest.mark.anyio

GET = "curl -fsS"


def python(code):
    return f"python3 -c {shlex.quote('from socket import *; ' + code)}"


async def test_a_service_on_loopback_is_closed_until_its_port_is_opened(limited, service):
    run = await limited.check(f"{GET} {service.url}")
    assert not run.passed and not service.requests
    assert run.output.endswith(f"in the policy: ports = [{service.port}]\n")

    limited.approve(sandbox={"ports": [service.port]})
    run = await limited.check(f"{GET} {service.url} http://localhost:{service.port}")
    assert run.output == "hello\n" * 2


async def test_the_proxy_is_no_way_to_a_closed_port(limited, service):
    limited.approve(sandbox={"network": ["*"]})
    names = ("localhost", "127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]", "2130706433", "127.1")
    ask = 'printf "CONNECT %s HTTP/1.1\\r\\n\\r\\n"'
    talk = python(
        "import sys; s = create_connection(('127.0.0.1', 61080)); "
        "s.sendall(sys.stdin.buffer.read()); print(s.recv(12).decode())"
    )
    run = await limited.check("; ".join(f"{ask} '{n}:{service.port}' | {talk}" for n in names))
    assert run.output == "HTTP/1.1 403\n" * len(names)


async def test_a_loopback_url_in_a_named_variable_opens_its_port(limited, service, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgresql+psycopg://me:p%40ss@localhost:{service.port}/d")
    assert not (await limited.check(f"{GET} {service.url}")).passed
    limited.approve(sandbox={"env": ["DATABASE_URL"]})
    assert (await limited.check(f"{GET} {service.url}")).output == "hello\n"


async def test_a_url_of_the_runs_own_server_leaves_it_the_port(limited, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("BASE_URL", f"http://localhost:{port}")
    limited.approve(sandbox={"env": ["BASE_URL"]})
    assert (await limited.check(python(f"create_server(('127.0.0.1', {port}))"))).passed


async def test_each_run_has_its_own_loopback(limited, service):
    serve = f"s = create_server(('127.0.0.1', {service.port})); "
    await limited.start(await limited.job(python(serve + "print('ready', flush=True); s.accept()")))
    run = await limited.check(python(serve + "create_connection(s.getsockname()); s.accept()"))
    assert run.passed, run.output


async def test_a_host_is_denied_by_name_until_the_policy_lists_it(limited, remote):
    line = f'network = ["{ELSEWHERE}"]'
    exit = await limited.work(
        f"curl -s {remote.url}; curl -sp {remote.url}; curl -s $AGENTFLOW_PROXY"
    )
    assert exit.denied == (f"{ELSEWHERE}:{remote.port}",)
    assert exit.last_words.count(line) == 3  # The answer, the proxy's own page, and the log's end.
    run = await limited.check(f"{GET} -p {remote.url}")
    assert run.denied == exit.denied and run.output.endswith(f"{line}\n")
    assert not remote.requests

    limited.approve(sandbox={"network": [f"{ELSEWHERE}:{remote.port}"]})
    run = await limited.check(f"{GET} {remote.url}; {GET} -p {remote.url}")
    assert (run.output, run.denied) == ("hello\n" * 2, ())


async def test_a_program_that_ignores_the_proxy_is_told_so(limited, remote):
    limited.approve(sandbox={"network": [ELSEWHERE]})
    assert not (await limited.check(f"{GET} --noproxy '*' {remote.url}")).passed
    assert not remote.requests
    run = await limited.check("echo 'Error: getaddrinfo EAI_AGAIN db.example.test'; false")
    assert run.output.endswith('network = "open"\n')


async def test_node_does_not_remark_on_the_proxy(limited):
    limited.path = f"{os.path.dirname(system_tool('node'))}:{PATH}"
    limited.approve()
    # Only some versions warn of their own accord.
    run = await limited.check("node -e 'process.emitWarning(`It is experimental`)'")
    assert (run.passed, run.output) == (True, "")


async def test_open_is_the_machines_own_network(limited, service):
    limited.approve(sandbox={"network": "open"})
    assert (await limited.check(f"{GET} {service.url}; echo $HTTPS_PROXY")).output == "hello\n\n"


async def test_a_secret_in_a_denied_name_is_not_recorded(limited, internet, monkeypatch):
    monkeypatch.setenv("TOKEN", "Hunter2Hunter2")
    limited.approve(sandbox={"env": ["TOKEN"]})
    run = await limited.check(f"{GET} https://$TOKEN.example.test")
    assert not run.passed and not run.denied and "hunter2" not in run.output.lower()


async def test_only_the_owners_own_code_reaches_any_host_and_teaches_it(limited, internet):
    setup, verify = (f"{GET} $(cat {name})" for name in ("a", "b"))
    files = {"a": "https://a.example.test", "b": "http://b.example.test:8080"}
    limited.approve(files, setup=setup, verify=verify)
    assert (await limited.check(f"{GET} https://c.example.test")).denied == ("c.example.test:443",)
    assert (await limited.check(verify)).reached == ("a.example.test:443", "b.example.test:8080")

    assert (await limited.work(f"{setup} && {verify}")).status == 0
    for name in files:
        work = limited.commit(files | {name: "https://c.example.test"})
        run = await limited.check(verify, work)
        assert (run.passed, run.denied, run.reached) == (False, ("c.example.test:443",), ())
    assert "c.example.test:443" not in internet.asked


async def test_bodies_pass_whole_in_every_framing(limited, remote):
    limited.approve(sandbox={"network": [ELSEWHERE]})
    ways = ("", "-H 'Transfer-Encoding: chunked'", "-H 'Expect: 100-continue'", "-p")
    sends = (f"{GET} {way} --data-binary @big {remote.url} | cmp - big" for way in ways)
    run = await limited.check(" && ".join(("head -c 5000000 /dev/urandom > big", *sends)))
    assert run.passed, run.output


async def test_many_connections_at_once(limited, remote):
    limited.approve(sandbox={"network": [ELSEWHERE]})
    run = await limited.check(
        f"{GET} -Z --parallel-immediate --no-progress-meter '{remote.url}/?[1-300]'"
    )
    assert run.output == "hello\n" * 300


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ("GET http://a.example.test/ HTTP/1.1\r\nHost: b.example.test\r\n\r\n{second}", 200),
        ("POST http://a.example.test/ HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi{second}", 200),
        ("POST http://a.example.test/ HTTP/1.1\r\nContent-Length: -1\r\n\r\n{second}", 400),
        (
            "POST http://a.example.test/ HTTP/1.1\r\nContent-Length: 2\r\n"
            "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n{second}",
            400,
        ),
        ("GET http://a.example.test@b.example.test/ HTTP/1.1\r\n\r\n", 403),
        ("GET\thttp://b.example.test/ http://a.example.test/ HTTP/1.1\r\n\r\n", 400),
        ("CONNECT a.example.test:99999 HTTP/1.1\r\n\r\n", 400),
        ("CONNECT http://a.example.test/ HTTP/1.1\r\n\r\n", 400),
        ("nonsense\r\n\r\n", 400),
    ],
)
async def test_one_request_reaches_one_listed_host(limited, internet, service, sent, status):
    limited.approve(sandbox={"network": ["a.example.test"]})
    sent = sent.format(second="GET http://b.example.test/ HTTP/1.1\r\n\r\n").encode()
    talk = f"s = create_connection(('127.0.0.1', 61080)); s.sendall({sent!r}); "
    run = await limited.check(python(talk + "print(s.makefile().read())"))
    assert run.output.startswith(f"HTTP/1.1 {status} ")
    assert [headers["host"] for _, headers in service.requests] == ["a.example.test"] * (
        status == 200
    )


@pytest.mark.parametrize(
    ("scheme", "login"),
    [
        ("http", "Proxy-Authorization: Basic bWU6cEBzcw=="),
        ("https", "Proxy-Authorization: Basic bWU6cEBzcw=="),
        ("socks5", "me:p@ss"),
    ],
)
async def test_the_owners_proxy_is_used_but_not_shown(
    limited, service, authority, monkeypatch, scheme, login
):
    with Internet(service, authority, scheme) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("://", "://me:p%40ss@"))
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate))
        limited.approve(sandbox={"network": ["*.example.test"]})
        echo = f"{GET} -x $HTTPS_PROXY -p --data-binary @big http://a.example.test | cmp - big"
        run = await limited.check(f"head -c 5000000 /dev/urandom > big && {echo} && env")
        assert run.passed and "p%40ss" not in run.output, run.output
        assert not (await limited.check(f"{GET} --noproxy '' -x {proxy.url} a.example.test")).passed
    assert (proxy.asked, proxy.logins) == (["a.example.test:80"], [login])


async def test_a_listed_host_that_is_down_is_no_denial(limited):
    with socket.socket() as deaf:
        deaf.bind((ELSEWHERE, 0))
        limited.approve(sandbox={"network": [ELSEWHERE]})
        run = await limited.check(f"curl -s {ELSEWHERE}:{deaf.getsockname()[1]}")
    assert "could not reach" in run.output and not run.denied


async def test_a_mirror_on_loopback_is_opened(limited, service):
    write(limited.top / "owner/.npmrc", f"registry={service.url}/\n")
    assert (await limited.check(f"{GET} {service.url}")).output == "hello\n"


async def test_a_run_gets_no_descriptor_of_the_proxys(limited, service):
    limited.approve(sandbox={"ports": [service.port]})
    assert (await limited.check("ls /proc/$$/fd; true")).output.split() == ["0", "1", "2"]


async def test_a_bubblewrap_without_network_namespaces_is_used_and_said_to_be_open(
    limited, tmp_path, monkeypatch
):
    refusal = 'case " $* " in *" --unshare-net "*) echo bwrap: loopback: Failed; exit 1;; esac'
    write(tmp_path / "bin/bwrap", f'#!/bin/sh\n{refusal}\nexec {system_tool("bwrap")} "$@"\n')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{PATH}")
    async with Machine(Home(tmp_path / "other")) as machine:
        assert (await machine.sandbox()).name == "bubblewrap"
        assert "This bubblewrap cannot hold" in await notes.caveat(machine, Policy())


async def test_beside_seatbelt_the_proxy_takes_a_free_port_of_the_machine(rig, service):
    """A shell stands in for sandbox-exec, and shows the parameter that it is given."""
    script = f'#!/bin/sh\necho "$2 $HTTP_PROXY"; {GET} --noproxy "" {service.url}\n'
    argv = [str(write(rig.top / "sandbox-exec", script))]
    rules = reach.NOTHING | {"ports": [service.port]}
    record = await rig.machine.run(WrapperOrder(argv, "/", {"PATH": PATH}, 60, network=rules))
    port = record.output.split()[1].rpartition(":")[2]
    assert record.output == f"PROXY=localhost:{port} http://127.0.0.1:{port}\nhello\n"
