"""Work stays within its boundary."""

import pytest

from agentflowd.core.model import Route
from agentflowd.core.model.route_rules import route_faults
from agentflowd.providers import RULES
from tests.support.daemon import task


@pytest.mark.parametrize(
    ("path", "writes", "lands"),
    [
        (".agentflow/skills.toml", ["**"], False),
        (".agentflow/skills.toml", [".agentflow"], False),
        (".github/workflows/ci.yml", ["**"], False),
        (".github/workflows/ci.yml", [".github/workflows/ci.yml"], True),
    ],
)
@pytest.mark.sample("writes0", "writes3")
def test_the_policy_is_never_changed_nor_workflows_unless_named(project, path, writes, lands):
    project.policy(limits={"same_approach_failures": 1})
    (project.repo.path / ".git/info/exclude").write_text("/.agentflow/policy.toml\n")

    project.run(
        task("a", f"mkdir -p $(dirname {path}); echo > {path}", check="true", writes=writes)
    )

    assert (path in project.staged()) is lands
    assert project.reasons() == ([] if lands else ["same-approach-limit"])


@pytest.mark.parametrize(
    ("command", "refused"),
    [
        (("make", "review"), True),
        (("/usr/bin/npm", "run", "review"), True),
        (("sh", "-c", "cd tools && just review"), True),
        (("python3", "tools/make.py"), False),
        (("sh", "-c", "./review.sh --ask 'make sure'"), False),
    ],
)
def test_a_reviewer_is_never_started_by_a_launcher_that_reads_the_worktree(command, refused):
    route = Route(provider="command", command=command)

    assert bool(list(route_faults("review", route, RULES))) is refused
    assert not list(route_faults("coding", route.model_copy(update={"roles": ("coding",)}), RULES))
