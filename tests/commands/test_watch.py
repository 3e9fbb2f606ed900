"""`watch`, in a real terminal."""

from agentflowd.core.model import Task, TaskSpec
from agentflowd.core.model.index import Index
from agentflowd.views.watch import _lay_out
from tests.support.daemon import eventually, task

MARKUP = "[bold red]x[/] [/nothing]"
ASKS = f"""echo draft > b.txt
grep -q 'answers: blu[e]' $HANDOFF || answer '{{"outcome": "blocked", "question": "{MARKUP}?"}}'
"""


def test_it_shows_the_work_acts_on_keys_and_outlasts_the_daemon(own_project, terminals):
    project = own_project
    busy = f"printf '\\033]2;title\\007{MARKUP}\\n'; await go; echo later; await end; touch a.txt"
    project.start(task("a", busy), task("b", ASKS), task("c", needs=["a", "b"]))
    screen = terminals(project, "watch", columns=130, lines=24)
    screen.shows("goal  RUNNING", "└ · c", "2/6 launches", f"{MARKUP}?", f"title�{MARKUP}")

    screen.press("l")
    screen.shows("logs a", f"title�{MARKUP}")
    screen.press("q")
    screen.shows("Tasks")
    screen.press("n", "d")
    screen.shows("diff b", "+draft")
    screen.press("q")
    screen.shows("Tasks")

    project.daemon.kill()
    screen.shows("NO DAEMON")
    project.daemon.start()
    project.signal("go")
    screen.shows("RUNNING", "  later")

    screen.press("a")
    screen.shows("Answer R1")
    screen.type("blue")
    screen.shows("b: landed as")
    screen.press("p")
    screen.shows("goal  PAUSED")
    screen.press("r")
    screen.shows("Retry b")
    screen.type("Once more")
    eventually(lambda: project.states()["b"] == "ready")

    screen.tmux("resize-window", "-t", screen.target, "-x", 44, "-y", 30)
    eventually(lambda: "Events" not in screen.text() and "● a" in screen.text())
    screen.press("q")
    screen.shows("exit 0")


def test_the_board_holds_only_the_rows_that_are_asked_for(project):
    project.approve(*(task(f"t{n}", needs=[f"t{n - 1}"] * bool(n)) for n in range(40)))

    board = project.get("board", first=1000, count=3).json()

    assert (board["total"], board["first"]) == (40, 37)
    assert [(row["id"], row["other_needs"]) for row in board["rows"]] == [
        ("t37", ["t36"]),
        ("t38", ["t37"]),
        ("t39", ["t38"]),
    ]


def test_a_chain_of_thousands_is_laid_out_in_bounded_width():
    specs = (TaskSpec(**task(f"t{n}", needs=[f"t{n - 1}"] * bool(n))) for n in range(3000))

    order = _lay_out(Index({spec.id: Task(spec) for spec in specs}, {})).order

    assert [name for name, _ in order] == [f"t{n}" for n in range(3000)]
    assert max(len(branch) for _, branch in order) == 14
