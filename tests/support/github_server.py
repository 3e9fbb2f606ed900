"""A GitHub on loopback, in front of a real bare repository.

Each REST reply, and each request's body, is checked against GitHub's OpenAPI description.
`ci` decides what a pushed commit's workflow does; `faults` spoil the next matching requests.
"""

import functools
import hashlib
import json
import re
import shutil
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from openapi_schema_validator import OAS30Validator

from tests.support.tools import TOOLS, missing

REPOSITORY = "acme/widgets"
TOKEN = "loopback-token"
_MOMENT = "2026-01-01T00:00:00Z"
_GIT_ENV = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin",
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Server" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "server@example.invalid" for who in ("AUTHOR", "COMMITTER")},
}


@functools.cache
def _description():
    path = TOOLS / "github-openapi-24.0.0.json"
    if not path.exists():
        missing("GitHub's OpenAPI description is not installed: run .ci/install-tools")
    return json.loads(path.read_bytes())


def _inlined(node):
    if isinstance(node, list):
        return [_inlined(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(functools.reduce(dict.get, node["$ref"].split("/")[1:], _description()))
    inlined = {key: _inlined(value) for key, value in node.items() if key != "examples"}
    if inlined.get("nullable") is True and "enum" in inlined:
        inlined["enum"] = [*inlined["enum"], None]
    return inlined


@functools.cache
def _operation(method, template):
    return _inlined(_description()["paths"]["/repos/{owner}/{repo}" + template][method.lower()])


def _schema(part):
    return part.get("content", {}).get("application/json", {}).get("schema", {})


def _filled(schema, given):
    """`given`, with a blank for every other field that the schema requires."""
    for part in schema.get("allOf", ()):
        given = _filled(part, given)
    if given is ... and schema.get("nullable"):
        return None
    if given is not None and schema.get("type") == "object":
        given = dict.fromkeys(schema.get("required", ()), ...) | ({} if given is ... else given)
        properties = schema.get("properties")
        return {key: _filled(properties[key], value) for key, value in given.items()}
    if schema.get("type") == "array":
        return [] if given is ... else [_filled(schema["items"], item) for item in given]
    if given is not ...:
        return given
    blank = {"integer": 0, "number": 0, "boolean": False}.get(schema.get("type"), "")
    return schema.get("enum", [blank])[0]


@dataclass
class Reply:
    status: int = 200
    content: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Fault:
    """Answers in the server's place, or with `reply` None lets it act and drops the answer."""

    request: str  # A pattern for "METHOD /path".
    reply: Reply | None = None
    times: int = 1


@dataclass
class Request:
    line: str
    headers: dict
    status: int | None = None


class GitHubServer:
    def __init__(self, folder):
        _description()
        self.remote = folder / f"{REPOSITORY}.git"
        self.changed = threading.Condition()
        self.reset()
        # Logs come from another origin, as GitHub's do.
        self._servers = [self._serve(self._api), self._serve(self._storage)]
        self.url, self.storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        self.env = {"GITHUB_API_URL": self.url, "GH_ENTERPRISE_TOKEN": TOKEN}

    def reset(self):
        shutil.rmtree(self.remote, ignore_errors=True)
        self.remote.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=main")
        self.ci = lambda commit: None  # Gives `add_run`'s arguments for a commit that was pushed.
        self.runs, self.pulls, self.faults, self.requests, self.violations = [], [], [], [], []
        self.listing = None  # Runs to list whatever commit is asked for.
        self.settings = {}
        self.drafts = True
        self.page_size = 100

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        assert not self.violations

    def git(self, *arguments):
        command = ["git", "--git-dir", self.remote, *arguments]
        done = subprocess.run(command, env=_GIT_ENV, capture_output=True, text=True)
        return done.stdout.strip() if done.returncode == 0 else None

    def tip(self, branch):
        return self.git("rev-parse", "--verify", f"refs/heads/{branch}")

    def commit_on(self, branch, parent=None):
        """Someone else's commit, which changes no file."""
        tree = f"{parent}^{{tree}}" if parent else self.git("write-tree")
        commit = self.git("commit-tree", tree, "-m", branch, *(["-p", parent] if parent else []))
        self.git("update-ref", f"refs/heads/{branch}", commit)
        return commit

    def add_run(self, commit, conclusion="success", *, workflow="ci.yml", log="", **fields):
        """A finished run, or with `conclusion` None a running one."""
        with self.changed:
            number = len(self.runs) + 1
            run = {
                "id": number,
                "run_attempt": 1,
                "workflow_id": sum(workflow.encode()),
                "path": f".github/workflows/{workflow}",
                "name": workflow.partition(".")[0].upper(),
                "event": "pull_request",
                "head_sha": commit,
                "status": "completed" if conclusion else "in_progress",
                "conclusion": conclusion,
                "html_url": f"{self.url}/{REPOSITORY}/actions/runs/{number}",
                "log": log,
            } | fields
            self.runs.append(run)
            return run

    def finish(self, run, conclusion, *, rerun=False):
        with self.changed:
            run.update(status="completed", conclusion=conclusion)
            run["run_attempt"] += rerun

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, request.line)]

    def until(self, condition):
        with self.changed:
            assert self.changed.wait_for(condition, 120), [r.line for r in self.requests[-10:]]
            return condition()

    def _serve(self, answer):
        github = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(f"{self.command} {self.path}", dict(self.headers))
                with github.changed:
                    reply = github._answer(answer, request, json.loads(body or "null"))
                    github.requests.append(request)
                    github.changed.notify_all()
                if reply is None:
                    return
                self.send_response(reply.status)
                for name, value in reply.headers.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", len(reply.content))
                with suppress(ConnectionError):  # A watcher that is no longer needed hangs up.
                    self.end_headers()
                    self.wfile.write(reply.content)

            do_GET = do_POST = do_PATCH = do_PUT = respond

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def _answer(self, answer, request, body):
        fault = next((f for f in self.faults if f.times and re.search(f.request, request.line)), 0)
        try:
            reply = (fault and fault.reply) or answer(request, body)
        except Exception as error:
            self.violations.append(f"{request.line}: {error!r}")
            reply = Reply(500)
        if fault:
            fault.times -= 1
            if not fault.reply:
                return None
        content = reply.content
        if not isinstance(content, bytes):
            content = b"" if content is None else json.dumps(content).encode()
        reply = Reply(reply.status, content, dict(reply.headers))
        if reply.status == 200 and request.line.startswith("GET"):
            reply.headers["ETag"] = etag = f'W/"{hashlib.sha256(content).hexdigest()}"'
            if request.headers.get("If-None-Match") == etag:
                reply = Reply(304, b"", {"ETag": etag})
        request.status = reply.status
        return reply

    def _storage(self, request, _body):
        return Reply(200, self.runs[int(request.line.rpartition("/")[2]) - 1]["log"].encode())

    def _api(self, request, body):
        method, target = request.line.split()
        url = urlsplit(target)
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return Reply(401, {"message": "Bad credentials"})
        assert request.headers["X-GitHub-Api-Version"] == "2022-11-28"
        if (method, url.path) == ("POST", "/graphql"):
            return self._mark_ready(body)
        for (verb, template), handler in self._ROUTES.items():
            pattern = f"/repos/{REPOSITORY}" + re.sub(r"{\w+}", r"(\\d+)", template)
            if verb == method and (match := re.fullmatch(pattern, url.path)):
                operation, query = _operation(method, template), dict(parse_qsl(url.query))
                assert set(query) <= {parameter["name"] for parameter in operation["parameters"]}
                if body is not None:
                    schema = _schema(operation["requestBody"])
                    OAS30Validator(schema).validate(body)
                    assert set(body) <= set(schema["properties"])
                reply = handler(self, body or query, *map(int, match.groups()))
                if "Link" in reply.headers:
                    reply.headers["Link"] = reply.headers["Link"].replace("?", url.path + "?")
                if schema := _schema(operation["responses"][str(reply.status)]):
                    reply.content = _filled(schema, reply.content)
                    OAS30Validator(schema).validate(reply.content)
                return reply
        return Reply(404, {"message": "Not Found"})

    def _paged(self, items, query, key=None):
        size, page = min(int(query.get("per_page", 30)), self.page_size), int(query.get("page", 1))
        shown = items[(page - 1) * size : page * size]
        reply = Reply(200, {"total_count": len(items), key: shown} if key else shown)
        if page * size < len(items):
            following = urlencode(query | {"page": page + 1})
            reply.headers["Link"] = f'<{self.url}?{following}>; rel="next"'
        return reply

    def _repository(self, _query):
        return Reply(200, {"owner": {"login": "acme"}, "default_branch": "main", **self.settings})

    def _list_runs(self, query):
        commit = query["head_sha"]
        started = any(run["head_sha"] == commit for run in self.runs)
        if not started and self.git("branch", "--contains", commit) and (run := self.ci(commit)):
            self.add_run(commit, **run)
        runs = self.listing or [run for run in reversed(self.runs) if run["head_sha"] == commit]
        public = [{key: value for key, value in run.items() if key != "log"} for run in runs]
        reply = self._paged(public, query, "workflow_runs")
        reply.content["total_count"] = len({run["id"] for run in runs})
        return reply

    def _list_jobs(self, query, run, _attempt):
        jobs = [
            {"id": 0, "name": "lint", "conclusion": "success"},
            {"id": run, "name": "test", "conclusion": self.runs[run - 1]["conclusion"]},
        ]
        return self._paged(jobs, query, "jobs")

    def _log(self, _query, job):
        return Reply(302, headers={"Location": f"{self.storage_url}/logs/{job}"})

    def _shown(self, pull):
        if pull["state"] == "open":
            pull["head"]["sha"] = self.tip(pull["head"]["ref"])
        return pull

    def _list_pulls(self, query):
        pulls = [
            self._shown(pull)
            for pull in reversed(self.pulls)
            if f"acme:{pull['head']['ref']}" == query["head"]
            and query.get("state", "open") in ("all", pull["state"])
        ]
        return self._paged(pulls, query)

    def _create_pull(self, body):
        head, base = body["head"], body["base"]
        fault = None
        if not self.tip(base) or not self.tip(head):
            fault = {"field": "head" if self.tip(base) else "base", "code": "invalid"}
        elif body.get("draft") and not self.drafts:
            message = "Draft pull requests are not supported in this repository."
            fault = {"code": "custom", "message": message}
        elif self._list_pulls({"head": f"acme:{head}"}).content:
            fault = {"code": "custom", "message": f"A pull request already exists for acme:{head}."}
        elif self.git("rev-list", "--count", f"{base}..{head}") == "0":
            fault = {"code": "custom", "message": f"No commits between {base} and {head}"}
        if fault:
            return Reply(422, {"message": "Validation Failed", "errors": [fault]})
        number = len(self.pulls) + 1
        pull = {
            "number": number,
            "node_id": f"PR_{number}",
            "html_url": f"{self.url}/{REPOSITORY}/pull/{number}",
            "state": "open",
            "draft": body.get("draft", False),
            "title": body["title"],
            "body": body["body"],
            "head": {"ref": head},
            "base": {"ref": base},
        }
        self.pulls.append(pull)
        return Reply(201, self._shown(pull))

    def _get_pull(self, _query, number):
        if not 0 < number <= len(self.pulls):
            return Reply(404, {"message": "Not Found"})
        return Reply(200, self._shown(self.pulls[number - 1]))

    def _update_pull(self, body, number):
        assert len(body["body"]) <= 65536
        self.pulls[number - 1].update(body)
        return self._get_pull({}, number)

    def _mark_ready(self, body):
        assert "markPullRequestReadyForReview" in body["query"]
        (pull,) = (pull for pull in self.pulls if pull["node_id"] == body["variables"]["id"])
        pull["draft"] = False
        marked = {"markPullRequestReadyForReview": {"pullRequest": {"isDraft": False}}}
        return Reply(200, {"data": marked})

    def _merge(self, body, number):
        pull = self._shown(self.pulls[number - 1])
        head, base = pull["head"]["sha"], pull["base"]["ref"]
        tree = self.git("merge-tree", "--write-tree", base, head)
        if pull["draft"] or pull["state"] != "open" or not tree:
            return Reply(405, {"message": "Pull Request is not mergeable"})
        if body.get("sha", head) != head:
            return Reply(409, {"message": "Head branch was modified."})
        parents = ["-p", base] + ["-p", head] * (body.get("merge_method", "merge") == "merge")
        merged = self.git("commit-tree", tree, *parents, "-m", f"Merge pull request #{number}")
        self.git("update-ref", f"refs/heads/{base}", merged)
        pull.update(state="closed", merged_at=_MOMENT)
        return Reply(200, {"sha": merged, "merged": True, "message": "Pull Request merged"})

    _ROUTES = {  # noqa: RUF012
        ("GET", ""): _repository,
        ("GET", "/actions/runs"): _list_runs,
        ("GET", "/actions/runs/{run_id}/attempts/{attempt_number}/jobs"): _list_jobs,
        ("GET", "/actions/jobs/{job_id}/logs"): _log,
        ("GET", "/pulls"): _list_pulls,
        ("POST", "/pulls"): _create_pull,
        ("GET", "/pulls/{pull_number}"): _get_pull,
        ("PATCH", "/pulls/{pull_number}"): _update_pull,
        ("PUT", "/pulls/{pull_number}/merge"): _merge,
    }
