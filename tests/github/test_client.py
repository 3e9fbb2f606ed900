from types import SimpleNamespace

import pytest

from agentflowd.core.common import Refusal
from agentflowd.core.model.facts import MAX_OUTPUT_CHARS
from agentflowd.github.address import locate
from agentflowd.github.client import GitHub
from agentflowd.ports import Unavailable
from agentflowd.supervisor.effects.gates import observe
from tests.support.github_server import Fault, Reply

pytestmark = pytest.mark.anyio
COMMIT = "c" * 40


@pytest.fixture
def clock():
    return SimpleNamespace(now=1000)


@pytest.fixture
async def github(server, clock):
    github = GitHub(await locate(str(server.remote), server.env), server.env, lambda: clock.now)
    yield github
    await github.aclose()


@pytest.fixture
def head(server):
    return server.commit_on("work", server.commit_on("main"))


async def opened(github):
    return await github.open_pull("work", "main", "Title", "Body")


async def test_listing_follows_every_page_also_when_unchanged(server, github):
    server.page_size = 2
    for number in range(5):
        server.add_run(COMMIT, workflow=f"{number}.yml")
    first, second = await github.runs(COMMIT), await github.runs(COMMIT)
    assert len(first) == 5 and second == first
    assert [request.status for request in server.requests] == [200] * 3 + [304] * 3


async def test_change_is_seen_through_the_cache(server, github):
    run = server.add_run(COMMIT, None, path=".github/workflows/ci.yml@main")
    assert (await observe(github, COMMIT, ["ci.yml"])).state == "pending"
    server.finish(run, "success")
    assert (await observe(github, COMMIT, ["ci.yml"])).state == "passed"


@pytest.mark.parametrize(
    "reply",
    [
        None,
        Reply(502, b"<html>Bad gateway</html>"),
        Reply(200, b"<html>Sign in to the guest network</html>"),
        Reply(200, {"total_count": 1001, "workflow_runs": []}),
        Reply(200, {"total_count": 1, "workflow_runs": [{"id": 1}]}),
        Reply(200, []),
    ],
)
async def test_lost_partial_or_malformed_listing_is_unavailable_not_missing(server, github, reply):
    server.faults.append(Fault("GET", reply))
    assert (await observe(github, COMMIT, ["ci.yml"])).state == "unavailable"


async def test_failed_second_page_spoils_the_whole_listing(server, github):
    server.page_size = 1
    server.add_run(COMMIT, "failure", event="push")
    server.add_run(COMMIT)
    server.faults.append(Fault("&page=2", Reply(500)))
    assert (await observe(github, COMMIT, ["ci.yml"])).state == "unavailable"


async def test_next_page_on_another_origin_is_not_fetched(server, github):
    link = {"Link": f'<{server.storage_url}/logs/1>; rel="next"'}
    server.faults.append(Fault("GET", Reply(200, {"total_count": 0, "workflow_runs": []}, link)))
    with pytest.raises(Unavailable, match="another host"):
        await github.runs(COMMIT)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("status", "headers", "pause"),
    [
        (403, {"Retry-After": "7", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "9999"}, 7),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1500"}, 500),
        (403, {"X-RateLimit-Remaining": "12", "X-RateLimit-Reset": "1500"}, 60),
        (429, {}, 60),
    ],
)
async def test_nothing_is_sent_until_a_rate_limit_ends(
    server, github, clock, status, headers, pause
):
    server.faults.append(Fault("GET", Reply(status, {"message": "API rate limit"}, headers)))
    for step in (0, pause - 1):
        clock.now += step
        with pytest.raises(Unavailable, match="rate limit"):
            await github.runs(COMMIT)
    assert len(server.requests) == 1
    clock.now += 1
    assert await github.runs(COMMIT) == []


async def test_repeated_rate_limit_doubles_the_pause(server, github, clock):
    server.faults.append(Fault("GET", Reply(429), times=2))
    for pause in (60, 120):
        with pytest.raises(Unavailable, match=f"{pause} s"):
            await github.runs(COMMIT)
        clock.now += pause


@pytest.mark.parametrize("status", [403, 404])
async def test_missing_access_is_for_the_owner_to_mend(server, github, status):
    server.faults.append(Fault("GET", Reply(status, {"message": "Resource not accessible"})))
    with pytest.raises(Refusal, match=r"Resource not accessible.*token may read Actions"):
        await github.runs(COMMIT)


async def test_token_is_looked_up_again_after_it_is_refused(server, github):
    good = server.env["GH_ENTERPRISE_TOKEN"]
    server.env["GH_ENTERPRISE_TOKEN"] = "expired"
    with pytest.raises(Refusal, match="gh auth login"):
        await github.runs(COMMIT)
    server.env["GH_ENTERPRISE_TOKEN"] = good
    assert await github.runs(COMMIT) == []


async def test_renamed_repository_is_followed_with_the_token(server):
    server.add_run(COMMIT)
    moved = f"{server.url}/repos/acme/widgets/actions/runs?head_sha={COMMIT}"
    server.faults.append(Fault("acme/old", Reply(301, headers={"Location": moved})))
    github = GitHub(await locate("", server.env, "acme/old"), server.env, lambda: 0)
    assert len(await github.runs(COMMIT)) == 1
    await github.aclose()


async def test_log_ends_at_the_error_and_its_host_never_sees_the_token(server, github):
    lines = [f"step {n}" for n in range(20_000)]
    lines += ["\x1b[31mFAILED\x1b[0m test_retry\0", "##[error]Process completed with exit code 1."]
    lines += ["Post job cleanup."] * 5000
    log = "".join(f"2026-01-01T00:00:00.0000000Z {line}\r\n" for line in lines)
    server.add_run(COMMIT, "failure", log=log)
    end = await github.failing_log(await github.runs(COMMIT))
    assert end.startswith("Job test:\n") and MAX_OUTPUT_CHARS / 2 < len(end) < MAX_OUTPUT_CHARS + 20
    assert end.endswith("19999\nFAILED test_retry\n##[error]Process completed with exit code 1.")
    (download,) = server.seen("GET /logs/")
    assert "Authorization" not in download.headers


async def test_expired_log_is_said_to_be_gone(server, github):
    server.add_run(COMMIT, "failure")
    server.faults.append(Fault("/logs", Reply(410, {"message": "Gone"})))
    assert "not to be had (410)" in await github.failing_log(await github.runs(COMMIT))


async def test_one_draft_is_opened_though_the_reply_is_lost(server, github, head):
    server.faults.append(Fault("POST"))
    pull = await opened(github)
    assert (pull.head, pull.draft, pull.state) == (head, True, "open")
    assert await opened(github) == pull
    assert len(server.seen("POST")) == len(server.pulls) == 1


async def test_failed_opening_is_not_taken_for_a_lost_reply(server, github, head):
    server.faults.append(Fault("POST", Reply(503)))
    with pytest.raises(Unavailable):
        await opened(github)


async def test_write_that_a_redirect_turns_into_a_read_is_refused(server, github, head):
    location = {"Location": f"{server.url}/repos/acme/widgets"}
    server.faults.append(Fault("POST", Reply(301, headers=location)))
    with pytest.raises(Refusal, match="has moved"):
        await opened(github)


async def test_plan_without_drafts_gets_a_plain_pull_request(server, github, head):
    server.drafts = False
    assert not (await opened(github)).draft


async def test_branch_with_nothing_new_gets_no_pull_request(server, github, head):
    server.git("update-ref", "refs/heads/main", head)
    assert await opened(github) is None


async def test_unknown_base_is_named(github, head):
    with pytest.raises(Refusal, match="base invalid"):
        await github.open_pull("work", "trunk", "Title", "Body")


async def test_ready_and_merge_survive_lost_replies_and_replays(server, github, head):
    server.faults += [Fault("POST /graphql"), Fault("PUT")]
    pull = await opened(github)
    await github.describe(pull, "Evidence")
    await github.ready(pull)
    await github.merge(pull, head)
    await github.merge(pull, head)
    assert server.git("rev-parse", "main^2") == head
    assert server.pulls[0]["body"] == "Evidence"
    assert (await github.find_pull("work")).state == "merged"


async def test_merge_is_refused_when_the_head_has_moved(server, github, head):
    pull, before = await opened(github), server.tip("main")
    await github.ready(pull)
    server.commit_on("work", head)
    with pytest.raises(Refusal, match="not the proven"):
        await github.merge(pull, head)
    assert server.tip("main") == before


async def test_merge_uses_a_method_that_the_repository_allows(server, github, head):
    server.settings = {"allow_merge_commit": False, "allow_rebase_merge": False}
    pull, before = await opened(github), server.tip("main")
    await github.ready(pull)
    await github.merge(pull, head)
    assert server.git("log", "-1", "--format=%P", "main") == before


async def test_refused_graphql_call_is_no_success(server, github, head):
    server.faults.append(Fault("/graphql", Reply(200, {"errors": [{"message": "Not allowed"}]})))
    with pytest.raises(Refusal, match="stays a draft: Not allowed"):
        await github.ready(await opened(github))
