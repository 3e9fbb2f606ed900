"""The programs that we are compared with. Each has a scratch folder, and only a socket in it."""

import json
import shlex
import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.support.daemon import eventually

_SUPERVISOR = """
[unix_http_server]
file={folder}/socket
[supervisord]
nodaemon=true
logfile={folder}/log
pidfile={folder}/pid
childlogdir={folder}
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl=unix://{folder}/socket
[program:worker]
command=sleep 3600
numprocs={workers}
process_name=%(process_num)s
startsecs=0
"""
_DBOS = """
import sys, time
from dbos import DBOS

DBOS(config={"name": "peer", "system_database_url": "sqlite:///steps.sqlite", "log_level": "ERROR"})

@DBOS.step()
def step():
    return 1

@DBOS.workflow()
def steps(count):
    began = time.perf_counter()
    for _ in range(count):
        step()
    return count / (time.perf_counter() - began)

DBOS.launch()
print(steps(int(sys.argv[1])))
DBOS.destroy()
"""


class Client:
    def __init__(self, argv, env):
        self._argv, self._env = argv, env

    def __call__(self, *arguments, check=True):
        argv = [*self._argv, *arguments]
        return subprocess.run(argv, env=self._env, capture_output=True, text=True, check=check)


@contextmanager
def pueue(bench, daemon):
    """Its client, or None."""
    if not (program := bench.peer("pueue")):
        yield None
        return
    folder = daemon.scratch()
    shared = dict.fromkeys(("pueue_directory", "runtime_directory"), str(folder))
    shared |= {"use_unix_socket": True, "unix_socket_path": f"{folder}/socket"}
    (config := folder / "pueue.yml").write_text(json.dumps({"shared": shared}))
    client = Client([program, "-c", config], daemon.env)
    with _serving([bench.peer("pueued"), "-c", config], daemon.env, client):
        yield client


def pueue_chain(client, project, ids):
    """Returns when all have run. None starts before the last is queued."""
    client("pause")
    after = []
    for name in ids:
        command = shlex.join([*project.worker, name])
        added = client("add", "--print-task-id", "-w", project.folder, *after, "--", command)
        after = ["--after", added.stdout.strip()]
    client("start")
    client("wait", "--quiet")
    client("clean")


@contextmanager
def supervisor(bench, daemon, workers):
    """Its client, or None."""
    if not (program := bench.peer("supervisorctl")):
        yield None
        return
    config = daemon.scratch() / "supervisord.conf"
    config.write_text(_SUPERVISOR.format(folder=config.parent, workers=workers))
    client = Client([program, "-c", config], daemon.env)
    with _serving([bench.peer("supervisord"), "-c", config], daemon.env, client):
        yield client


def dbos_steps_a_second(bench, daemon, count):
    argv = [bench.peer("python"), "-c", _DBOS, str(count)]
    return float(subprocess.check_output(argv, cwd=daemon.scratch(), env=daemon.env).split()[-1])


@contextmanager
def _serving(argv, env, client):
    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: client("status", check=False).returncode == 0, 30)
            yield
        finally:
            children = psutil.Process(server.pid).children(recursive=True)
            server.kill()
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
