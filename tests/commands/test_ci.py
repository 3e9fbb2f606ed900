import json

import pytest

from tests.support.github_server import Fault

MERGE_COMMIT = "d" * 40


def test_watch_commit_reports_each_required_workflow_and_only_reads(hosted, github):
    for workflow, conclusion in {"a": "success", "b": None, "c": "failure", "d": "odd"}.items():
        github.add_run(MERGE_COMMIT, conclusion, workflow=f"{workflow}.yml")
    for _ in range(2):
        github.add_run(MERGE_COMMIT, workflow="e.yml")
    flags = [part for name in "abcdef" for part in ("--workflow", f"{name}.yml")]

    output = hosted.ctl("ci", "watch-commit", "--sha", MERGE_COMMIT, *flags, "--json", status=2)

    states = [workflow["state"] for workflow in json.loads(output)["workflows"]]
    assert states == ["passed", "pending", "failed", "unavailable", "duplicate", "missing"]
    assert len(github.seen("^GET")) == len(github.requests) == 1


@pytest.mark.thorough
def test_watch_commit_waits_for_a_pass(hosted, github):
    run = github.add_run(MERGE_COMMIT)
    github.faults.append(Fault("GET"))
    flags = ["--repo", "acme/widgets", "--sha", MERGE_COMMIT, "--workflow-id", run["workflow_id"]]
    output = hosted.ctl("ci", "watch-commit", *flags, "--root", hosted.signals)
    assert output.startswith("unavailable: ") and "\npassed: acme/widgets" in output


def test_watch_commit_gives_no_verdict_on_bad_or_late_input(hosted):
    good = {"sha": MERGE_COMMIT, "workflows": ["ci.yml"]}
    assert hosted.post("ci/watch-commit", **good, deadline=0)["state"] == "deadline"
    unknown = hosted.post("ci/watch-commit", **good, repository="acme/other")
    assert (unknown["state"], unknown["settled"]) == ("unavailable", True)
    short = hosted.post("ci/watch-commit", **good | {"sha": "d" * 7}, refused="bad-request")
    assert "full SHA" in short["message"]
    hosted.post("ci/watch-commit", **good | {"workflows": []}, refused="bad-request")
