import pytest

from tests.runners.rig import PATH, write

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


async def test_a_home_that_is_itself_the_repository_keeps_its_toolchains(confined, monkeypatch):
    rig = confined
    monkeypatch.setenv("HOME", str(rig.repo))
    tool = write(rig.repo / ".local/bin/tool", "#!/bin/sh\ncat README\n")
    secret = write(rig.repo / ".ssh/key", "secret")
    rig.path = f"{tool.parent}:{PATH}"
    rig.approve()

    assert (await rig.check(f"tool; cat {secret} 2>&-; git status -s")).output == "hello\n"
