import pytest

from agentflowd.core.model.facts import Outcomes
from tests.support.tools import system_tool

MIXED = """
    package a

    import ("fmt"; "testing")

    func TestPasses(t *testing.T) { t.Log("unseen"); fmt.Print("no newline") }
    func TestSkips(t *testing.T) { t.Skip("later") }
    func TestTable(t *testing.T) {
        t.Run("good one", func(t *testing.T) { t.Log("unseen") })
        t.Run("bad", func(t *testing.T) { t.Error("two\\nlines") })
    }
    func TestParallel(t *testing.T) { t.Parallel(); t.Fatal("wrong") }
    func BenchmarkNothing(b *testing.B) {}
"""
GOOD = """
    package b

    import ("fmt"; "testing")

    func TestPasses(t *testing.T) { fmt.Println("printed") }
"""
A = Outcomes(
    passed={"m/a::TestPasses", "m/a::TestTable/good_one"},
    failed={"m/a::TestTable", "m/a::TestTable/bad", "m/a::TestParallel"},
    skipped={"m/a::TestSkips"},
)
B = Outcomes(passed={"m/b::TestPasses"})
ALL = A.model_copy(update={"passed": A.passed | B.passed, "broken": {"m/c"}})


@pytest.fixture(autouse=True)
def module(project):
    system_tool("go")
    project.write(
        {
            "go.mod": "module m\ngo 1.18\n",
            "a/a_test.go": MIXED,
            "b/b_test.go": GOOD,
            "c/c_test.go": "package c\nvar x = absent\n",
            "d/d.go": "package d\n",
        }
    )


@pytest.mark.sample("./...")
@pytest.mark.parametrize(
    ("command", "tests"),
    [
        ("go test ./...", ALL),
        ("go test -v ./...", ALL),
        ("go test -cover ./b ./d", B),
        ("cd a && go test", A),
        ("cd b && go test -run Passes", B),
        ("go -C b test .", B),
        ("GOFLAGS=-v go test -C b -count 2", B),
    ],
)
def test_each_outcome_is_read_and_the_run_is_unchanged(project, command, tests):
    assert project.run_unchanged(command).tests == tests


def test_json_is_read_too(project):
    ran = project.run("go test -json ./...")
    assert ran.output.startswith("{")
    assert ran.tests == ALL


def test_a_cached_result_stays_cached_and_is_counted(project):
    project.run("go test ./b")
    again = project.run("go test ./b")
    assert again.output == "ok  \tm/b\t(cached)\n"
    assert again.tests == B


@pytest.mark.sample("Missing", "vet", "-list")
@pytest.mark.parametrize(
    ("arguments", "tests"),
    [
        ("test -run Missing ./b", Outcomes()),
        ("test ./d", Outcomes()),
        ("test ./absent", Outcomes()),
        ("vet ./b", None),
        ("test -c ./b", None),
        ("test -list . ./b", None),
        ("test -run NONE -bench Absent ./a", None),
    ],
)
def test_finding_nothing_differs_from_not_looking(project, arguments, tests):
    assert project.run_unchanged(f"go {arguments}").tests == tests


def test_leaving_early_does_not_pass(project):
    leaving = GOOD.replace('"fmt"', '"syscall"').replace(
        'fmt.Println("printed")', "syscall.Exit(0)"
    )
    project.write({"b/b_test.go": leaving})
    ran = project.run("go test ./b")
    assert (ran.status, ran.tests) == (0, Outcomes(failed=B.passed))


@pytest.mark.thorough
def test_a_runner_that_a_test_starts_is_not_counted(project):
    outer = """
        package d

        import ("fmt"; "os/exec"; "testing")

        func TestOuter(t *testing.T) {
            out, _ := exec.Command("go", "test", "-v", "../a").Output()
            fmt.Print(string(out))
            t.Log(string(out))
        }
    """
    project.write({"d/d_test.go": outer})
    assert project.run("go test ./d").tests == Outcomes(passed={"m/d::TestOuter"})
