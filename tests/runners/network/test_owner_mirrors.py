"""Each package manager fetches from a mirror through the run's proxy, with no policy line."""

import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.runners.rig import PATH, write
from tests.support.tools import scratch_tool, system_tool

pytestmark = pytest.mark.anyio

MIRROR = "https://mirror.example.test"
RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
TRUST = "-Djavax.net.ssl.trustStore=$PWD/trusted -Djavax.net.ssl.trustStorePassword=public"
NAMES = "<groupId>x</groupId><artifactId>{}</artifactId><version>1</version>".format
POM = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>".format


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content.encode()))
    return buffer.getvalue()


# Each gives the mirror's files, the owner's settings, the project's files and the command.
# In the settings, {proxy} is the owner's own.


def pypi():
    name = "dep-1-py3-none-any.whl"
    wheel = {
        "dep-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1\n",
        "dep-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "dep-1.dist-info/RECORD": "",
    }
    return {"/dep/": f'<a href="/{name}">{name}</a>', f"/{name}": zipped(wheel)}


def pip(rig):
    settings = {".config/pip/pip.conf": f"[global]\nindex-url = {MIRROR}\nproxy = {{proxy}}\n"}
    return pypi(), settings, {}, "pip download --retries 0 dep"


def uv(rig):
    settings = {".config/uv/uv.toml": f'index-url = "{MIRROR}"\n'}
    return pypi(), settings, {}, "uv pip install --target here dep"


def npm(rig, command="npm install --no-audit --cafile $SSL_CERT_FILE"):
    manifest = {"name": "dep", "version": "1.0.0"}
    archive = tarred({"package/package.json": json.dumps(manifest)})
    dist = {"tarball": f"{MIRROR}/dep.tgz", "shasum": hashlib.sha1(archive).hexdigest()}
    versions = {"1.0.0": manifest | {"dist": dist}}
    listing = {"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    return (
        {"/dep": json.dumps(listing), "/dep.tgz": archive},
        {".npmrc": f"registry={MIRROR}\nhttps-proxy={{proxy}}\nfetch-retries=0\n"},
        {"package.json": '{"dependencies": {"dep": "1"}}'},
        f"{command} && test -f node_modules/dep/package.json",
    )


def pnpm(rig):
    return npm(rig, "pnpm install")


def cargo(rig):
    package = '[package]\nname = "{}"\nversion = "1.0.0"\n'.format
    crate = tarred({"dep-1.0.0/Cargo.toml": package("dep"), "dep-1.0.0/src/lib.rs": ""})
    entry = {"name": "dep", "vers": "1.0.0", "deps": [], "features": {}}
    served = {
        "/config.json": json.dumps({"dl": MIRROR}),
        "/3/d/dep": json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}),
        "/dep/1.0.0/download": crate,
    }
    config = f'[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+{MIRROR}/"\n'
    settings = {".cargo/config.toml": config + '[http]\nproxy = "{proxy}"\n'}
    files = {"Cargo.toml": package("app") + '[dependencies]\ndep = "1"\n', "src/lib.rs": ""}
    return served, settings, files, "cargo fetch"


def go(rig):
    module, place = "module example.test/dep\n", "/example.test/dep/@v/v1.0.0"
    served = {
        f"{place}.info": '{"Version": "v1.0.0"}',
        f"{place}.mod": module,
        f"{place}.zip": zipped({"example.test/dep@v1.0.0/go.mod": module}),
    }
    settings = {".config/go/env": f"GOPROXY={MIRROR}\nGOSUMDB=off\n"}
    return served, settings, {"go.mod": "module app\n"}, "go mod download example.test/dep@v1.0.0"


def git(rig):
    rig.git("update-server-info")
    top = rig.repo / ".git"
    served = {f"/dep/{p.relative_to(top)}": p.read_bytes() for p in top.rglob("*") if p.is_file()}
    config = (
        f'[url "{MIRROR}/"]\ninsteadOf = https://code.example.test/\n[http]\nproxy = {{proxy}}\n'
    )
    return served, {".gitconfig": config}, {}, "git clone https://code.example.test/dep"


def trusting(command):
    store = "-keystore trusted -storepass public -file $SSL_CERT_FILE"
    return f"keytool -importcert -noprompt {store} && {command}"


def mvn(rig):
    mirror = f"<mirror><id>m</id><mirrorOf>*</mirrorOf><url>{MIRROR}</url></mirror>"
    proxy = "<proxy><protocol>https</protocol><host>127.0.0.1</host><port>{port}</port></proxy>"
    settings = f"<settings><mirrors>{mirror}</mirrors><proxies>{proxy}</proxies></settings>"
    return (
        {"/x/dep/1/dep-1.pom": POM(NAMES("dep"))},
        {".m2/settings.xml": settings},
        {"pom.xml": POM(f"<parent>{NAMES('dep')}</parent>{NAMES('app')}")},
        trusting(f'MAVEN_OPTS="{TRUST}" mvn -B validate'),
    )


def gradle(rig):
    settings = {
        ".gradle/init.gradle": f"allprojects {{ repositories {{ maven {{ url = '{MIRROR}' }} }} }}",
        ".gradle/gradle.properties": "systemProp.https.proxyHost=127.0.0.1\n"
        "systemProp.https.proxyPort={port}\n",
    }
    build = "configurations { c }\ndependencies { c 'x:dep:1' }\nconfigurations.c.resolve()\n"
    command = trusting(f"gradle --no-daemon {TRUST} help")
    return {"/x/dep/1/dep-1.pom": POM(NAMES("dep"))}, settings, {"build.gradle": build}, command


@pytest.mark.parametrize("tool", [pip, uv, npm, pnpm, cargo, go, git, mvn, gradle])
@pytest.mark.sample("uv", "git")
async def test_it_fetches_from_the_owners_mirror(limited, internet, service, tool, monkeypatch):
    name = tool.__name__
    program = scratch_tool(name) if name in ("pnpm", "gradle", "uv") else Path(system_tool(name))
    if name == "pip":  # A version manager's shim would look in the scratch HOME.
        program = Path(shutil.which("pip", path=f"{sys.base_prefix}/bin:{PATH}") or program)
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    monkeypatch.delenv("RUSTUP_AUTO_INSTALL", raising=False)  # With it, rustup needs less.
    service.files, settings, files, command = tool(limited)
    for path, text in settings.items():
        text = text.replace("{proxy}", internet.url).replace("{port}", str(internet.port))
        write(limited.top / "owner" / path, text)
    limited.path = f"{program.parent}:{PATH}"
    limited.approve(files)

    run = await limited.check(command)

    assert run.passed and not run.denied, run.output
    assert set(internet.asked) == {"mirror.example.test:443"}
