import pytest

from agentflowd.core.model import Plan
from agentflowd.core.plans import toml_reading, validation
from agentflowd.core.plans.toml_reading import Faults

PLAN = """\
id = "cafe-free"
goal = "Déjà vu"
[[task]]
id = "a"
prompt = '''
Don't lose "this\u00a0space"
'''
class = "external_wait"
  [[task.acceptance]]
  id = "A1"
  text = "It's \\"there\u00a0\\""  # it's a comment
  check = "grep -q 'a\u00a0b' f"
  scope = "whole-chain"
"""


def read(text):
    plan = toml_reading.validated(Plan, "plan", toml_reading.read_table("plan", text))
    if faults := validation.plan_faults(plan, None):
        raise Faults(faults)
    return plan


@pytest.mark.parametrize(
    "saved",
    [
        PLAN.replace("\n", "\r\n"),
        f"\n```toml\n{PLAN}```\n".replace("\n", "\r\n"),
        PLAN.replace(" = ", "\u00a0=\u202f").replace("\n  ", "\n\u00a0\u00a0"),
        PLAN.replace('"external_wait"', '" External wait "').replace("whole-chain", "WHOLE_CHAIN"),
        PLAN.replace('"a"', '" a "'),
    ],
)
def test_an_ordinary_file_gives_the_same_plan_as_a_clean_one(saved):
    plan = read(saved)

    assert plan == read(PLAN)
    assert plan.tasks[0].prompt == 'Don\'t lose "this\u00a0space"'
    assert plan.tasks[0].acceptance[0].text == 'It\'s "there\u00a0"'


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("grep -q", "grep\u00a0-q", "acceptance 'A1', check: has U+00A0"),
        ('"Déjà vu"', "“Déjà vu”", "line 2, column 8): goal = “Déjà vu” (it has curly quotes"),
        ('"Déjà vu"', "Déjà vu", "text needs quotes"),
        ("goal =", "goal:", "write key = value"),
        ("grep -q", r"grep \d", "single quotes"),
        ("whole-chain", "whole", "is 'whole'; write 'component' or 'whole-chain'"),
    ],
)
def test_what_cannot_be_read_one_way_is_named(clean, typed, message):
    with pytest.raises(Faults) as refusal:
        read(PLAN.replace(clean, typed))

    assert message in refusal.value.message


@pytest.mark.thorough
def test_files_saved_on_windows_are_read_and_shown_in_any_locale(own_project):
    project = own_project
    policy = project.repo.path / ".agentflow/policy.toml"
    policy.write_text(
        policy.read_text().replace('"command",', '"Command",'), "utf-8-sig", None, "\r\n"
    )
    project.plan_file.write_text(PLAN, "utf-8-sig", newline="\r\n")
    project.daemon.env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    assert "cafe-free: D?j? vu" in project.ctl("approve", project.plan_file, "--yes")
    assert project.status()["goal"] == "Déjà vu"
