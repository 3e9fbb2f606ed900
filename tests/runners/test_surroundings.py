"""What a run gets of the owner's home: toolchains and settings, and nothing beside them."""

import os
import tomllib
from pathlib import Path

import pytest

from agentflowd.runners import settings
from tests.runners.rig import PATH, write
from tests.support.tools import system_tool

pytestmark = pytest.mark.anyio

SHOWS = '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/{}"\n'.format
# Each: the folder on PATH, the files of `tool`, its links, and where credentials lie beside it.
LAYOUTS = {
    "nvm": (
        ".nvm/versions/node/v22/bin",
        {
            ".nvm/versions/node/v22/lib/node_modules/tool/cli": SHOWS("../dep/word"),
            ".nvm/versions/node/v22/lib/node_modules/dep/word": "works",
        },
        {".nvm/versions/node/v22/bin/tool": "../lib/node_modules/tool/cli"},
        [".nvm/versions/node/v22/etc/npmrc", ".nvm/.npmrc"],
    ),
    "pyenv": (
        ".pyenv/shims",
        {
            ".pyenv/shims/tool": '#!/bin/sh\ncd ~/.pyenv; cat "versions/$(cat version)/word"\n',
            ".pyenv/version": "3",
            ".pyenv/versions/3/word": "works",
        },
        {},
        [".pyenv/.env"],
    ),
    "asdf": (
        ".asdf/shims",
        {
            ".asdf/shims/tool": '#!/bin/sh\ncat ~/.asdf/installs/"$(cat ~/.tool-versions)"/word\n',
            ".tool-versions": "1",
            ".asdf/installs/1/word": "works",
        },
        {},
        [".asdf/downloads/token"],
    ),
    "rustup": (
        ".cargo/bin",
        {
            ".cargo/bin/rustup": "#!/bin/sh\ncat ~/.rustup/toolchains/stable/word\n",
            ".rustup/toolchains/stable/word": "works",
        },
        {".cargo/bin/tool": "rustup"},
        [".cargo/credentials.toml"],
    ),
    "sdkman": (
        ".sdkman/candidates/java/current/bin",
        {
            ".sdkman/candidates/java/21/bin/tool": SHOWS("../lib/word"),
            ".sdkman/candidates/java/21/lib/word": "works",
        },
        {".sdkman/candidates/java/current": "21"},
        [".sdkman/etc/config"],
    ),
    "pipx": (
        ".local/bin",
        {
            ".local/share/pipx/venvs/tool/bin/tool": SHOWS("../lib/word"),
            ".local/share/pipx/venvs/tool/lib/word": "works",
        },
        {".local/bin/tool": "../share/pipx/venvs/tool/bin/tool"},
        [".local/share/keyrings/login", ".local/share/pipx/logs/install"],
    ),
    "a script that starts another": (
        "bin",
        {
            "bin/tool": '#!/bin/sh\nexec "$HOME/apps/tool/bin/start"\n',
            "apps/tool/bin/start": SHOWS("../share/word"),
            "apps/tool/share/word": "works",
        },
        {},
        ["apps/tool/credentials", "bin/.env", "etc/keys"],
    ),
    "conda": (
        "conda/condabin",
        {"conda/condabin/tool": SHOWS("../envs/a/lib/word"), "conda/envs/a/lib/word": "works"},
        {},
        ["conda/.condarc", "conda/envs/a/etc/conda/activate.d/a", "conda/envs/a/conda-meta/state"],
    ),
    "mise": (
        "mise/shims",
        {
            "mise/shims/tool": SHOWS("../installs/node/22/word"),
            "mise/installs/node/22/word": "works",
        },
        {},
        ["mise/installs/node/22/etc/npmrc"],
    ),
    "a user's gems": (
        ".gem/ruby/3/bin",
        {".gem/ruby/3/bin/tool": SHOWS("../gems/word"), ".gem/ruby/3/gems/word": "works"},
        {},
        [".gem/credentials"],
    ),
    "dotfiles": (
        "dotfiles/bin",
        {"dotfiles/bin/tool": "#!/bin/sh\nprintf works\n"},
        {},
        [f"dotfiles/{name}" for name in ("etc/a", "conf/a", "ssl/a", "bin/postactivate")],
    ),
    "the home itself": ("", {"tool": "#!/bin/sh\nprintf works\n"}, {}, [".bashrc", "notes"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_a_toolchain_in_the_home_works_and_shows_nothing_beside_it(
    confined, layout, monkeypatch
):
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    rig, owner = confined, confined.top / "owner"
    folder, files, links, secrets = LAYOUTS[layout]
    for name, content in (files | dict.fromkeys(secrets, "secret")).items():
        write(owner / name, content)
    for name, target in links.items():
        (owner / name).parent.mkdir(parents=True, exist_ok=True)
        (owner / name).symlink_to(target)
    rig.path = f"{owner / folder}:{PATH}"
    rig.approve()
    look = " ".join(f"{top}/{name}" for name in secrets for top in (owner, "~"))

    assert (await rig.check(f"tool; cat {look} 2>&-; :")).output.strip() == "works"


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


MIRROR = "https://me:hunter2@mirror.example/all"
SETTINGS = {
    ".npmrc": f"registry={MIRROR}\n//mirror.example/:_authToken=hunter2\n; was hunter2\n",
    ".yarnrc.yml": f'npmRegistryServer: "{MIRROR}"\nnpmAuthToken: >-\n  hunter2\n',
    "Library/Preferences/pnpm/rc": "registry=https://mirror.example/?access_token=hunter2\n",
    ".gemrc": f":sources:\n- {MIRROR}\n",
    ".gradle/init.gradle.kts": 'maven("https://mirror.example")',
    ".config/pip/pip.conf": f"[global]\nindex-url = {MIRROR}\nproxy = me:hunter2@a.test:1\n",
    ".config/uv/uv.toml": f'[[index]]\nurl = "{MIRROR}"\ndefault = true\n',
    ".config/go/env": f"GOPROXY={MIRROR}\n",
    ".cargo/config.toml": f'[registries.own]\nindex = "sparse+{MIRROR}"\ntoken = "hunter2"\n'
    '[env]\nSTRIPE = "hunter2"\n',
    ".gradle/gradle.properties": "org.gradle.jvmargs=-Dat=mirror.example\nnexus=hunter2\n"
    "systemProp.https.proxyPassword=hunter2\n",
    ".m2/settings.xml": '<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">'
    "<servers><server><password>hunter2</password></server></servers><!-- hunter2 -->"
    f"<mirrors><mirror><url>{MIRROR}</url></mirror></mirrors><profiles><profile>"
    "<properties><gpg>hunter2</gpg></properties></profile></profiles></settings>",
    ".gitconfig": f'[url "{MIRROR}"]\ninsteadOf = own:\n[github]\ntoken = hunter2\n'
    "[http]\nextraHeader = Authorization: hunter2\n",
}


async def test_settings_arrive_without_their_secrets(confined, monkeypatch):
    rig, owner = confined, confined.top / "owner"
    for name in settings.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CARGO_REGISTRIES_OWN_INDEX", MIRROR)
    monkeypatch.setenv("HTTPS_PROXY", "me:hunter2@a.test:1")
    for name, content in SETTINGS.items():
        write(owner / name, content)

    run = await rig.check(
        f"cd; grep -L mirror.example {' '.join(SETTINGS)}; grep -Rs hunter2 . {owner}; "
        "env | grep hunter2; echo $CARGO_REGISTRIES_OWN_INDEX; git ls-remote --get-url own:/x"
    )

    assert run.output == "https://mirror.example/all\nhttps://mirror.example/all/x\n"
    assert await rig.runner.blockers({}, []) == []
    copies = {copy.name: copy.text for copy in settings.copies()}
    assert tomllib.loads(copies[".config/uv/uv.toml"]) == {
        "index": [{"url": "https://mirror.example/all", "default": True}]
    }


async def test_yarn_can_read_the_file_that_it_wrote_above_the_worktree(rig):
    await rig.confine("landlock")
    header = (
        "# THIS IS AN AUTOGENERATED FILE. DO NOT EDIT THIS FILE DIRECTLY.\n# yarn lockfile v1\n"
    )
    file = write(rig.top / "owner/.yarnrc", f"{header}\n\nlastUpdateCheck 1\n")

    assert (await rig.check(f"cat {file}")).passed


async def test_no_setting_sends_a_tool_to_write_in_the_owners_folders(rig, monkeypatch):
    await rig.confine("bubblewrap")
    monkeypatch.delenv("CARGO_HOME", raising=False)
    write(rig.top / "owner/.cargo/config.toml", '[build]\ntarget-dir = "/mine"\njobs = 3\n')
    write(rig.top / "owner/.npmrc", "store-dir=/mine\n")
    write(rig.top / "owner/.config/go/env", "GOBIN=/mine\n")

    run = await rig.check("cd; cat .cargo/config.toml .npmrc .config/go/env")

    assert tomllib.loads(run.output) == {"build": {"jobs": 3}}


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


async def test_the_temporary_folder_is_on_disk_has_room_for_a_socket_and_goes_away(confined):
    rig = confined
    bind = "import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])"
    run = await rig.check(f"python3 -ISc '{bind}' $TMPDIR/{'s' * 70} && echo $TMPDIR")
    assert run.passed, run.output
    if rig.mode == "bubblewrap":
        assert (await rig.check("stat -c %d /tmp . | uniq | wc -l")).output == "1\n"
    else:
        await rig.runner.clean()
        assert not os.path.exists(run.output.strip())


@pytest.mark.thorough
async def test_java_writes_its_temporary_files_and_its_home(confined):
    rig, java = confined, Path(system_tool("java")).resolve()
    source = """class A { public static void main(String[] a) throws Exception {
        java.io.File.createTempFile("abc", "");
        System.exit(new java.io.File(System.getProperty("user.home"), ".m2").mkdir() ? 0 : 1);
    } }"""
    rig.path = f"{java.parent}:{PATH}"
    rig.approve({"A.java": source})

    run = await rig.check("java A.java && test -d ~/.m2")

    assert run.passed, run.output


async def test_a_home_that_is_itself_the_repository_keeps_its_toolchains(confined, monkeypatch):
    rig = confined
    monkeypatch.setenv("HOME", str(rig.repo))
    tool = write(rig.repo / ".local/bin/tool", "#!/bin/sh\ncat README\n")
    secret = write(rig.repo / ".ssh/key", "secret")
    rig.path = f"{tool.parent}:{PATH}"
    rig.approve()

    assert (await rig.check(f"tool; cat {secret} 2>&-; git status -s")).output == "hello\n"
