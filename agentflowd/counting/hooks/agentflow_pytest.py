"""Gives pytest a plugin that logs each test. Under xdist the controller hears of them all."""

import os
from os.path import normpath

RUNS_NO_TESTS = (
    "help version markers collectonly showfixtures show_fixtures_per_test setuponly setupplan "
    "cacheshow benchmark_only"
)


def install(config_module):
    open_log = load("agentflow_log")["Log"].open
    prepare_config = config_module._prepareconfig
    optional = config_module.hookimpl(optionalhook=True)
    optional(CountingPlugin.pytest_xdist_node_collection_finished)

    def prepare_counted(args=None, plugins=None, *more, **named):
        __tracebackhide__ = True
        log = open_log(FOLDER)
        if log is None:
            return prepare_config(args, plugins, *more, **named)
        try:
            config = prepare_config(args, plugins, *more, **named)
        except BaseException as error:
            if isinstance(error, config_module.ConftestImportFailure):
                log.say("runs", "tests")
                log.say("broken", str(error.path))
            log.close()
            raise
        config.add_cleanup(log.close)
        if not any(getattr(config.option, name, None) for name in RUNS_NO_TESTS.split()):
            config.pluginmanager.register(CountingPlugin(log, config), "agentflow-count")
        return config

    config_module._prepareconfig = prepare_counted


class CountingPlugin:
    def __init__(self, log, config):
        self.log = log
        self.top = str(getattr(config, "rootpath", None) or config.rootdir)
        self.outcomes = {}
        self.announced = False
        log.say("runs", "tests")

    def name(self, node_id):
        path, mark, rest = node_id.partition("::")
        return normpath(self.top + os.sep + path) + mark + rest

    def announce(self, node_ids):
        """A test that is never reached counts as skipped."""
        if not self.announced:
            self.announced = True
            self.log.say("skipped", *map(self.name, node_ids))

    def pytest_collectreport(self, report):
        if not report.passed:
            self.log.say("broken" if report.failed else "skipped", self.name(report.nodeid))

    def pytest_collection_finish(self, session):
        self.announce(item.nodeid for item in session.items)

    def pytest_xdist_node_collection_finished(self, ids):
        self.announce(ids)

    def pytest_runtest_logstart(self, nodeid):
        self.outcomes.pop(nodeid, None)
        self.log.say("failed", self.name(nodeid))

    def pytest_runtest_logreport(self, report):
        test = report.nodeid
        if report.failed:
            self.outcomes[test] = "failed"
        elif report.outcome == "rerun":
            self.outcomes.pop(test, None)
        elif self.outcomes.get(test) == "failed" or hasattr(report, "context"):
            pass  # A subtest, which has a context, can only fail its test.
        elif report.skipped or hasattr(report, "wasxfail"):
            self.outcomes[test] = "skipped"
        elif report.when == "call":
            self.outcomes[test] = "passed"
        if report.when == "teardown":
            self.log.say(self.outcomes.get(test, "failed"), self.name(test))
