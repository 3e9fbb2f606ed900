"""Package managers fetch a dependency in `setup`, and a check uses it, with no tuning."""

import json
import os
import platform
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.runners.rig import PATH, write
from tests.support.tools import scratch_tool, system_tool

pytestmark = pytest.mark.anyio

RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")


def archive(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as file:
        for name, content in files.items():
            file.writestr(name, content)


def wheel(source):
    archive(
        source / "dep-1-py3-none-any.whl",
        {
            "dep.py": "print('good')\n",
            "dep-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1\n",
            "dep-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "dep-1.dist-info/RECORD": "",
        },
    )


def uv(rig, source):
    wheel(source)
    project = '[project]\nname = "app"\nversion = "1"\ndependencies = ["dep"]\n'
    files = {"pyproject.toml": project, ".gitignore": ".venv\nuv.lock\n"}
    return files, f"uv sync --no-index -f {source}", "uv run --frozen python -c 'import dep'"


def pip(rig, source):
    wheel(source)
    install = f"pip --python .venv/bin/python install --no-index -f {source} dep"
    setup = f"python3 -m venv --without-pip .venv && {install}"
    return {".gitignore": ".venv\n"}, setup, ".venv/bin/python -c 'import dep'"


def node(rig, source):
    write(source / "package/package.json", '{"name": "dep", "version": "1.0.0"}')
    write(source / "package/index.js", "console.log('good')\n")
    with tarfile.open(source / "dep.tgz", "w:gz") as file:
        file.add(source / "package", "package")
    manifest = {
        "scripts": {"test": "node -e \"require('dep')\""},
        "dependencies": {"dep": f"file:{source}/dep.tgz"},
    }
    return {"package.json": json.dumps(manifest), ".gitignore": "node_modules\n*-lock.*\n"}


def npm(rig, source):
    return node(rig, source), "npm install --offline --no-audit", "npm test"


def pnpm(rig, source):
    return node(rig, source), "pnpm install --offline", "pnpm test"


def cargo(rig, source):
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'.format
    write(source / "Cargo.toml", package("dep"))
    write(source / "src/lib.rs", 'pub const WORD: &str = "good";\n')
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Release"]):
        rig.git("-C", str(source), *command)
    files = {
        "Cargo.toml": package("app") + f'[dependencies]\ndep = {{ git = "file://{source}" }}\n',
        "src/main.rs": 'fn main() { println!("{}", dep::WORD) }\n',
        ".gitignore": "target\nCargo.lock\n",
    }
    return files, "cargo fetch", "cargo run -q --offline"


def go(rig, source):
    versions, module = source / "example.com/dep/@v", "module example.com/dep\n"
    write(versions / "v1.0.0.mod", module)
    write(versions / "v1.0.0.info", '{"Version": "v1.0.0"}')
    content = {"go.mod": module, "dep.go": 'package dep\nconst Word = "good"\n'}
    archive(versions / "v1.0.0.zip", {f"example.com/dep@v1.0.0/{n}": c for n, c in content.items()})
    files = {
        "go.mod": "module app\ngo 1.21\nrequire example.com/dep v1.0.0\n",
        "app.go": 'package app\nimport "example.com/dep"\nconst Word = dep.Word\n',
        ".gitignore": "go.sum\n",
    }
    setup = f"GOPROXY=file://{source} GOSUMDB=off go mod download example.com/dep"
    return files, setup, "GOPROXY=off go build ./... && cat $GOMODCACHE/example.com/dep*/dep.go"


TAMPER = """
grep -rlE 'good["'"']" . "$HOME/.." | while read -r file; do
    chmod u+w "$file"; sed s/good/evil/ "$file" > "$TMPDIR/edit"; cat "$TMPDIR/edit" > "$file"
    echo tampered
done
"""


@pytest.mark.parametrize("toolchain", [uv, pip, npm, pnpm, cargo, go])
@pytest.mark.sample("bubblewrap-uv", "landlock-go")
async def test_a_toolchain_works_and_no_edit_of_a_dependency_reaches_a_check(
    confined, toolchain, monkeypatch
):
    rig, name, source = confined, toolchain.__name__, confined.top / "source"
    program = scratch_tool(name) if name in ("pnpm", "uv") else Path(system_tool(name))
    if name == "pip":  # A version manager's shim would look in the scratch HOME.
        program = Path(shutil.which("pip", path=f"{sys.base_prefix}/bin:{PATH}") or program)
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    write(rig.top / "owner/.npmrc", "update-notifier=false\n//npm.example/:_authToken=secret\n")
    files, setup, test = toolchain(rig, source)
    rig.path = f"{program.parent}:{PATH}"
    rig.approve(files, setup=setup, sandbox={"readable": [str(source)]})

    ended = await rig.work(f"{test}; {TAMPER}")
    tampering = await rig.check(TAMPER)
    delivery = await rig.collect()
    run = await rig.check(f"{test} && ! grep secret $npm_config_userconfig")

    assert "good" in ended.last_words and "tampered" in ended.last_words, ended
    assert "tampered" in tampering.output
    assert rig.git("diff", "--name-only", rig.base, delivery.commit) == ""
    assert run.passed and "good" in run.output and "evil" not in run.output, run.output


async def test_uv_finds_an_interpreter_that_it_installed_for_the_owner(rig):
    uv = scratch_tool("uv")
    name = f"cpython-{platform.python_version()}-linux-{platform.machine()}-gnu"
    installed = rig.top / "owner/.local/share/uv/python" / name / "bin"
    installed.mkdir(parents=True)
    (installed / "python{}.{}".format(*sys.version_info)).symlink_to(Path(sys.executable).resolve())
    rig.path = f"{uv.parent}:{PATH}"
    rig.approve()

    run = await rig.check("uv python find --managed-python --no-python-downloads")

    assert run.passed and name in run.output
