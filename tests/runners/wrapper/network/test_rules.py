"""Which hosts the rules allow. Nothing here connects to anything."""

import pytest

from agentflowd.core.common import hostnames
from agentflowd.core.model import Policy, Route
from agentflowd.core.plans import toml_reading
from agentflowd.core.plans.toml_reading import Faults
from agentflowd.places import Home
from agentflowd.ports import Site
from agentflowd.providers import NAMES
from agentflowd.runners.network import mirrors_and_proxy, reach
from agentflowd.runners.sandbox.access import Access
from agentflowd.runners.sandbox.backends import Seatbelt
from agentflowd.runners.wrapper.network.gateway import Gateway
from agentflowd.runners.wrapper.network.rules import Rules, Target
from agentflowd.runners.wrapper.order import WrapperOrder
from tests.runners.rig import write


@pytest.fixture
def rules(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CARGO_HOME", "GRADLE_USER_HOME", "PIP_CONFIG_FILE", "NPM_CONFIG_USERCONFIG"):
        monkeypatch.delenv(name, raising=False)

    def make(route=None, env=None, learns=False, **sandbox):
        for name, value in (env or {}).items():
            monkeypatch.setenv(name, value)
        policy = Policy(sandbox=sandbox)
        site = Site(key="k", git_dir=str(tmp_path), checkout="", base="", path="", policy=policy)
        route = route and Route(**route, env=tuple(env or ()))
        return Rules(**reach.rules(Home(tmp_path), site, env or (), route, learns=learns))

    return make


def allowed(rules, *names):
    return [name for name in names if rules.allows(Target.parse(name, 443))]


def test_an_entry_is_a_name_a_pattern_or_an_address(rules):
    listed = rules(network=["Example.TEST.", "*.a.test", "b.test:8080", "[fd00:0::5]"])
    yes = ["example.test", "EXAMPLE.test.:22", "x.a.test", "x.y.a.test", "b.test:8080", "[fd00::5]"]
    no = ["x.example.test", "example.test.evil", "a.test", "xa.test", "b.test", "[fd00::6]"]
    assert allowed(listed, *yes, *no) == yes


def test_the_default_is_the_registries_on_their_own_port(rules):
    yes = ["pypi.org", "registry.npmjs.org", "index.crates.io", "proxy.golang.org"]
    assert allowed(rules(), *yes, "pypi.org:22", "github.com", "api.anthropic.com") == yes


@pytest.mark.parametrize("address", ["169.254.0.9", "fe80::9", "::ffff:169.254.0.9", "127.0.0.1"])
def test_only_a_whole_name_may_lead_to_a_local_address(rules, address):
    target = Target("a.example.test", 80)
    assert not rules(network=["*"]).allows(target, address)
    assert not rules(learns=True).allows(target, address)
    assert rules(network=[target.host]).allows(target, address)


PROVIDERS = [
    *("api.anthropic.com", "platform.claude.com", "api.openai.com", "chatgpt.com"),
    *("auth.openai.com", "api.business.githubcopilot.com", "api.github.com", "llm.test"),
    *("bedrock-runtime.eu-west-1.amazonaws.com", "us-east5-aiplatform.googleapis.com"),
    "copilot-api.acme.ghe.com",
]
URL = "https://llm.test/v1"


@pytest.mark.parametrize(
    ("provider", "env", "args", "expected"),
    [
        ("claude", {}, [], "api.anthropic.com platform.claude.com"),
        ("claude", {"ANTHROPIC_API_KEY": "k"}, [], "api.anthropic.com"),
        ("claude", {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": URL}, [], "llm.test"),
        (
            "claude",
            {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"},
            [],
            "bedrock-runtime.eu-west-1.amazonaws.com",
        ),
        ("claude", {"CLAUDE_CODE_USE_VERTEX": "1"}, [], "us-east5-aiplatform.googleapis.com"),
        ("codex", {}, [], "api.openai.com chatgpt.com auth.openai.com"),
        ("codex", {"CODEX_API_KEY": "k"}, ["-c", f"openai_base_url={URL}"], "llm.test"),
        ("copilot", {}, [], "api.business.githubcopilot.com api.github.com"),
        ("copilot", {"COPILOT_PROVIDER_BASE_URL": URL}, [], "llm.test"),
        (
            "copilot",
            {"COPILOT_GH_HOST": "acme.ghe.com"},
            [],
            "api.business.githubcopilot.com api.github.com copilot-api.acme.ghe.com",
        ),
        ("command", {"OPENAI_BASE_URL": URL}, [], "llm.test"),
        ("command", {"HTTPS_PROXY": URL}, [URL], ""),
    ],
)
def test_a_route_reaches_its_own_provider_or_server(rules, provider, env, args, expected):
    found = rules({"provider": provider, "args": args}, env)
    assert allowed(found, *PROVIDERS) == expected.split()


@pytest.mark.parametrize(
    ("value", "ports"),
    [
        ("postgres://me:a,b@localhost/app", [5432]),
        ("jdbc:mysql://127.0.0.1:3307/app?x=1", [3307]),
        ("mongodb://localhost:1001,[::1]:1002/app", [1001, 1002]),
        ("localhost:9092", [9092]),
        ("redis://localhost.example.test:6379", []),
        ("http://localhost:80@example.test", []),
        ("postgres:///app", []),
        ("http://localhost:99999", []),
    ],
)
def test_the_ports_of_a_variable(rules, value, ports):
    assert rules(env={"SERVICE": value}).ports_in_use == ports


MIRROR = "https://me:pw@mirror.test:8443/a/"
SETTINGS = {
    ".npmrc": f"; registry=https://old.test\ninit-author-url=https://old.test\n@a:registry={MIRROR}",
    ".config/pip/pip.conf": f"[global]\nextra-index-url =\n  {MIRROR}\n# https://old.test",
    ".config/uv/uv.toml": f'[[index]]\nurl = "{MIRROR}"',
    ".cargo/config.toml": f'[source.m]\nregistry = "sparse+{MIRROR}"',
    ".config/go/env": f"GOPROXY={MIRROR},direct",
    ".m2/settings.xml": '<settings xmlns="https://old.test"><!-- https://old.test\n -->'
    f"<mirrors><mirror><url>{MIRROR}</url></mirror></mirrors></settings>",
    ".gradle/init.gradle": f"// https://old.test\nmaven {{ url '{MIRROR}' }}",
    ".gitconfig": f'[url "{MIRROR}"]\ninsteadOf = https://code.test/\n'
    '[url "https://old.test/"]\ninsteadOf = git@old.test:\n[credential "https://old.test"]',
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_mirror_in_a_tools_settings(rules, tmp_path, name):
    write(tmp_path / name, SETTINGS[name])
    names = ("mirror.test:8443", "mirror.test", "old.test", "code.test")
    assert allowed(rules(), *names) == ["mirror.test:8443"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".npmrc", "https-proxy=http://me:pw@localhost:3128\nnoproxy=a.test"),
        (".cargo/config.toml", '[http]\nproxy = "http://me:pw@localhost:3128"'),
        (
            ".condarc",
            "proxy_servers:\n  http: http://me:pw@localhost:3128\n  https: http://localhost:3128",
        ),
        (".gemrc", ":http_proxy: http://me:pw@localhost:3128"),
        (".gitconfig", "[http]\n\tproxy = http://me:pw@localhost:3128"),
        (
            ".m2/settings.xml",
            "<proxies><proxy><active>false</active><host>old.test</host></proxy>\n<proxy>\n"
            "<host>localhost</host><port>3128</port><username>me</username><password>pw</password>"
            "</proxy></proxies>",
        ),
        (
            ".gradle/gradle.properties",
            "systemProp.https.proxyHost=localhost\nsystemProp.https.proxyPort=3128\n"
            "systemProp.https.proxyUser=me\nsystemProp.https.proxyPassword=pw",
        ),
    ],
)
def test_a_proxy_in_a_tools_settings_serves_all_but_the_agent(rules, tmp_path, name, text):
    write(tmp_path / name, text)
    found = rules({"provider": "claude"})
    assert found.proxy_for("https", Target("pypi.org", 443)) == "http://me:pw@localhost:3128"
    assert found.proxy_for("https", Target("api.anthropic.com", 443)) is None
    assert found.ports_in_use == []
    assert "3128" not in mirrors_and_proxy.without_proxy(text)


def test_no_proxy_is_heeded(rules):
    found = rules(env={"https_proxy": "p:1", "NO_PROXY": ".a.test, B.test:443,10.0.0.0/8"})
    direct = ["a.test", "x.a.test", "b.test", "10.1.2.3", "localhost"]
    names = [*direct, "xa.test", "b.test:80", "11.1.2.3"]
    assert [n for n in names if not found.proxy_for("https", Target.parse(n, 443))] == direct
    assert found.proxy_for("http", Target("xa.test", 80)) is None


def test_a_tools_proxy_spares_what_the_tool_exempts_and_other_tools_mirrors(rules, tmp_path):
    exempt = "systemProp.http.nonProxyHosts=*.a.test|10.*\n"
    proxy = f"systemProp.http.proxyHost=p.test\n{exempt}"
    write(tmp_path / ".gradle/gradle.properties", f"{proxy}deploy=https://c.test\n")
    write(tmp_path / ".npmrc", "registry=https://b.test\n")
    found, names = rules(), ["x.a.test", "10.1.2.3", "b.test", "pypi.org"]
    assert [n for n in names if found.proxy_for("https", Target(n, 443))] == ["pypi.org"]
    assert not allowed(found, "c.test")
    assert mirrors_and_proxy.without_proxy(f"{proxy}org.gradle.caching=true").split() == [
        "org.gradle.caching=true"
    ]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"network": "example.com"}, 'network: write "open", or a list of hosts such as ["example'),
        ({"network": ["open"]}, 'write `network = "open"`'),
        ({"network": ["a", "https://b.test/c"]}, 'is no host: write "b.test"'),
        ({"network": ["10.0.0.0/8"]}, "is no host"),
        ({"network": ["a.test:0"]}, "is no host"),
        ({"network": True}, "network"),
        ({"ports": [0]}, "ports"),
        ({"ports": [True]}, "ports"),
    ],
)
def test_a_fault_in_the_policy_is_named_once(keys, said):
    with pytest.raises(Faults) as raised:
        toml_reading.read_policy({"policy.toml": {"sandbox": keys}}, NAMES)
    [fault] = raised.value.faults
    assert said in fault


def test_the_lines_that_allow_what_was_denied(rules):
    denied = ["b.test:443", "a.test:80", "b.test:80", "[fd00::5]:1", "localhost:5432"]
    lines = "\n".join(hostnames.allowing(denied))
    assert allowed(rules(**toml_reading.read_table("lines", lines)), *denied) == denied


@pytest.mark.parametrize(
    ("keys", "opened"), [({"ports": [5432]}, "5432"), ({"network": ["localhost"]}, "*")]
)
def test_a_seatbelt_profile_allows_the_proxy_and_what_is_opened(rules, keys, opened):
    order = WrapperOrder(["sh"], "/", {}, 1, network=rules(**keys)._asdict())
    gateway = Gateway(Seatbelt().confine(order, Access()))
    _, option, parameter, _, profile = gateway.argv[:5]
    assert [line for line in profile.splitlines() if "remote ip" in line] == [
        '(deny network-outbound (remote ip "*:*"))',
        '(allow network-outbound (remote ip (param "PROXY")))',
        f'(allow network-outbound (remote ip "localhost:{opened}"))',
    ]
    port = gateway.env["HTTPS_PROXY"].rpartition(":")[2]
    assert (option, parameter) == ("-D", f"PROXY=localhost:{port}")
