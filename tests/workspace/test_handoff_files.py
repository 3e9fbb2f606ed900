from pathlib import Path

import pytest

from agentflowd.core.common import Refusal, digest

pytestmark = pytest.mark.anyio

HOME = ".agents/skills/fix"
ENTRY = f"{HOME}/SKILL.md"
PACKAGE = {
    ".claude/skills/fix/SKILL.md": f"Follow `{ENTRY}`.",
    ENTRY: "See [the guide](refs/my%20guide.md#top) and [the web](https://example.com/x).",
    f"{HOME}/refs/my guide.md": "[Back](../SKILL.md), [on][r]\n\n[r]: ../../review/SKILL.md",
    f"{HOME}/unlinked.bin": b"\xff\0",
    ".agents/skills/review/SKILL.md": "[Rules](../../../docs/rules.md)\n"
    "```sh\npython .agents/skills/tools/run.py\n```",
    ".agents/skills/tools/run.py": "print()",
    "docs/rules.md": "[The rest of the project](../a.txt)",
}


async def test_measure_gives_each_covered_file_once(repo, repository):
    commit = repo.commit({"src/big": b"x" * 3_000_000, "src/empty": ""})
    sent = await repository.measure(commit, ["src", "**/b.txt"])
    assert [(file.path, file.size) for file in sent] == [
        *(("src/b.txt", 4), ("src/big", 3_000_000), ("src/empty", 0))
    ]
    assert sent[1].digest == digest(b"x" * 3_000_000)
    with pytest.raises(Refusal, match="'docs' covers no file"):
        await repository.measure(commit, ["src", "docs"])


async def test_a_pin_covers_every_file_that_the_skill_reaches_and_no_other(repo, repository):
    commit = repo.commit({**PACKAGE, ".agents/skills/fixture/SKILL.md": "Unrelated"})
    pin, sent = await repository.skill(commit, "fix")
    assert [file.path for file in sent] == sorted(PACKAGE)
    assert (pin.entry, pin.entry_digest) == (ENTRY, digest(PACKAGE[ENTRY]))
    assert (await repository.skill(repo.commit({"a.txt": "other"}), "fix"))[0] == pin
    digests = {pin.package_digest}
    for path, content in PACKAGE.items():
        commit = repo.commit({path: content + ("\n" if isinstance(content, str) else b"\n")})
        digests.add((await repository.skill(commit, "fix"))[0].package_digest)
    assert len(digests) == len(PACKAGE) + 1


FAULTS = [
    ("missing", {"other/SKILL.md": ""}),
    ("missing", {f"{HOME}/README.md": ""}),
    ("missing", {ENTRY: "[x](gone.md)"}),
    ("missing", {".github/skills/fix/SKILL.md": f"Read {ENTRY}."}),
    ("escaping", {ENTRY: "[x](../../../../secret)"}),
    ("escaping", {ENTRY: "[x](/etc/passwd)"}),
    ("escaping", {ENTRY: "[x](file:///etc/passwd)"}),
    ("escaping", {ENTRY: "[x](%2Fetc/passwd)"}),
    ("cyclic", {ENTRY: "[x](../b/SKILL.md)", ".agents/skills/b/SKILL.md": "`../fix/SKILL.md`"}),
    ("symlinked", {ENTRY: "", f"{HOME}/link": Path("../../../a.txt")}),
    ("symlinked", {ENTRY: "[x](../../../link/b.txt)", "link": Path("src")}),
    ("symlinked", {HOME: Path("../../src")}),
    ("symlinked", {ENTRY: "", ".claude/skills/fix": Path("../../src")}),
    ("unreadable", {ENTRY: b"\xff"}),
]


@pytest.mark.parametrize(("fault", "files"), FAULTS)
async def test_a_faulty_package_is_refused_with_its_fault(repo, repository, fault, files):
    with pytest.raises(Refusal) as refused:
        await repository.skill(repo.commit(files), "fix")
    assert refused.value.reason == f"skill-{fault}"


async def test_a_lost_object_is_refused(repo, repository):
    commit = repo.commit({ENTRY: "Text"})
    blob = repo.git("rev-parse", f"{commit}:{ENTRY}")
    Path(repo.git_dir, "objects", blob[:2], blob[2:]).unlink()
    with pytest.raises(Refusal, match=f"cannot read {ENTRY}"):
        await repository.skill(commit, "fix")


@pytest.mark.parametrize(
    "adapter",
    [{".claude/skills/fix": Path(f"../../{HOME}")}, {".claude/skills": Path("../.agents/skills")}],
)
async def test_an_adapter_may_be_a_link_to_the_canonical_folder(repo, repository, adapter):
    _, sent = await repository.skill(repo.commit({ENTRY: "", **adapter}), "fix")
    assert [file.path for file in sent] == [ENTRY]


async def test_examples_are_no_references(repo, repository):
    examples = (
        "Write `[title](page.md)` or handlers[0](event, x).\n"
        "Look in .agents/skills/<name>/SKILL.md, .agents/skills/my-* or ~/.claude/skills/x.\n"
        "````md\n```\n[x](gone.md) .agents/skills/example/SKILL.md\n```\n````\n"
        "[mail](mailto:owner@example.com) [here](#top)"
    )
    _, sent = await repository.skill(repo.commit({ENTRY: examples}), "fix")
    assert [file.path for file in sent] == [ENTRY]


async def test_long_chains_and_hostile_markdown_are_pinned(repo, repository):
    chain = {f".agents/skills/s{n}/SKILL.md": f"[next](../s{n + 1}/SKILL.md)" for n in range(1100)}
    noise = " ".join(piece * 100_000 for piece in ("](", "../", "[", "](<", " ", "`", "](a(b"))
    commit = repo.commit({**chain, ".agents/skills/s1100/SKILL.md": noise})
    _, sent = await repository.skill(commit, "s0")
    assert len(sent) == 1101
