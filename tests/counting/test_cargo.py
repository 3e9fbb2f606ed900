import pytest

from agentflowd.core.model.facts import Outcomes
from tests.support.tools import system_tool

LIBRARY = """
    /// ```
    /// assert!(true);
    /// ```
    /// ```ignore
    /// later
    /// ```
    pub fn documented() {}

    #[test] fn passes() { println!("test printed ... ok") }
    #[test] #[should_panic] fn panics() { panic!() }
    #[test] #[ignore = "later"] fn waits() {}
"""
SAME = "#[test] fn same() {}"
FAILS = '#[test] fn fails() { println!("test printed ... ok"); panic!() }\n' + SAME
LIB = Outcomes(
    passed={"a::a/src/lib.rs::passes", "a::a/src/lib.rs::panics"},
    skipped={"a::a/src/lib.rs::waits"},
)
DOC = "a::a/src/lib.rs - documented"
IT = "b::b/tests/it.rs"
ALL = Outcomes(
    passed=LIB.passed | {DOC, "a::a/src/main.rs::passes", "a::a/tests/it.rs::same", f"{IT}::same"},
    failed={f"{IT}::fails"},
    skipped=LIB.skipped | {f"{DOC} #2"},
)


def manifest(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}'


@pytest.fixture(autouse=True)
def workspace(project):
    system_tool("cargo")
    project.env |= {"RUST_TEST_THREADS": "1", "RUST_BACKTRACE": "0"}
    project.write(
        {
            "Cargo.toml": '[workspace]\nmembers = ["a", "b"]\nresolver = "2"\n',
            "a/Cargo.toml": manifest("a"),
            "a/src/lib.rs": LIBRARY,
            "a/src/main.rs": "fn main() {}\n#[test] fn passes() {}",
            "a/tests/it.rs": SAME,
            "b/Cargo.toml": manifest("b"),
            "b/tests/it.rs": FAILS,
        }
    )


def run_built(project, command):
    """Only the first run compiles, and says so."""
    project.run(command)
    return project.run_unchanged(command)


@pytest.mark.sample("-q")
@pytest.mark.parametrize("command", ["cargo test", "cargo test -q", "cargo --color always t"])
def test_each_outcome_is_read_and_the_run_is_unchanged(project, command):
    assert run_built(project, f"{command} --no-fail-fast").tests == ALL


@pytest.mark.thorough
@pytest.mark.parametrize("edition", ["2021", "2024"])
def test_names_outlast_an_edit_and_another_way_to_start(project, edition):
    project.write({"a/src/lib.rs": "// Moved.\n" + LIBRARY})
    project.write({"a/Cargo.toml": manifest("a").replace("2021", edition)})
    project.env["RUST_TEST_THREADS"] = "4"
    command = "cd a && cargo test -q --workspace --no-fail-fast -- --show-output"
    assert project.run(command, prefix="plain").tests == ALL


@pytest.mark.sample("--lib missing", "--version")
@pytest.mark.parametrize(
    ("arguments", "tests"),
    [
        ("test -p a --lib missing", Outcomes()),
        ("test -p a --doc missing", Outcomes()),
        ("test -p a --lib waits", Outcomes(skipped=LIB.skipped)),
        ("test -p b --no-run", None),
        ("test -p b -- --list", None),
        ("build -p a", None),
        ("--version", None),
    ],
)
def test_finding_nothing_differs_from_not_looking(project, arguments, tests):
    assert run_built(project, f"cargo {arguments}").tests == tests


def test_a_crate_that_does_not_compile_is_broken(project):
    project.write({"b/tests/it.rs": "fn f() { absent() }"})
    assert run_built(project, "cargo test -p b").tests == Outcomes(broken={"b"})


@pytest.mark.thorough
@pytest.mark.parametrize(("leave", "status"), [("exit(0)", 0), ("abort()", 101)])
def test_leaving_early_does_not_pass(project, leave, status):
    project.write({"b/tests/it.rs": f"#[test] fn leaves() {{ std::process::{leave} }}\n{SAME}"})
    ran = project.run("cargo test -p b")
    assert (ran.status, ran.tests) == (status, Outcomes(failed={f"{IT}::leaves"}))


@pytest.mark.thorough
def test_a_harness_of_its_own_counts_as_one_test(project):
    own = '[[test]]\nname = "it"\nharness = false'
    main = 'fn main() { println!("{:?}", std::env::args().skip(1).collect::<Vec<_>>()) }'
    project.write({"b/Cargo.toml": manifest("b", own), "b/tests/it.rs": main})
    assert run_built(project, "cargo test -p b -- -q").tests == Outcomes(passed={IT})


@pytest.mark.thorough
def test_the_projects_own_runner_stands(project):
    project.write({".cargo/config.toml": '[target."cfg(unix)"]\nrunner = "echo its own"'})
    ran = run_built(project, "cargo test -p b")
    assert "its own" in ran.output
    assert ran.tests is None


@pytest.mark.thorough
def test_a_process_that_a_test_leaves_behind_does_not_hold_up_the_run(project):
    script = "while [ ! -e ../over ]; do sleep 0.1; done"
    spawn = f'std::process::Command::new("sh").args(["-c", "{script}"]).spawn().unwrap();'
    project.write({"b/tests/it.rs": f"#[test] fn same() {{ {spawn} }}"})
    assert project.run("cargo test -p b; touch over").tests == Outcomes(passed={f"{IT}::same"})
