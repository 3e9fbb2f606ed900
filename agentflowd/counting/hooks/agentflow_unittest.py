"""Listens to the result that the outermost suite is run with, whichever runner made it."""

import os
import re
import sys
import traceback

EVENTS = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addSubTest": "passed",
    "startTest": None,
}


def install(loader):
    open_log = load("agentflow_log")["Log"].open
    suite_class = loader.suite.BaseTestSuite
    run, load_named = suite_class.__call__, loader.TestLoader.loadTestsFromName

    def run_counted(suite, *args, **named):
        log = open_log(FOLDER) if args else None
        if log is None:
            return run(suite, *args, **named)
        try:
            Counter(log, suite, suite_class).listen(args[0])
        except Exception:
            log.say("runs", "nothing")
        try:
            return run(suite, *args, **named)
        finally:
            log.close()

    def load_counted(*args, **named):
        """Any error but an ImportError ends the program before a suite is run."""
        try:
            return load_named(*args, **named)
        except Exception as error:
            error.__traceback__ = error.__traceback__.tb_next
            log = open_log(FOLDER)
            if log is not None:
                log.say("runs", "tests")
                log.say("broken", *culprit(error))
                log.close()
            raise

    suite_class.__call__ = run_counted
    loader.TestLoader.loadTestsFromName = load_counted


def culprit(error):
    """The file that did not load. There is none if what was asked for does not exist."""
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    ours = (os.path.dirname(sys.modules["unittest"].__file__), FOLDER)
    files = re.findall(r'File "([^"<]+)", line', text)
    return [os.path.abspath(file) for file in files if not file.startswith(ours)][:1]


def leaves(suite, suite_class):
    for test in suite._tests:  # Iterating may use up a suite that makes its tests as it goes.
        if isinstance(test, suite_class):
            yield from leaves(test, suite_class)
        else:
            yield test


def name_of(test):
    """By its file, since a module's name depends on how the run was started."""
    module = type(test).__module__
    file = getattr(sys.modules.get(module), "__file__", None)
    if file and test.id().startswith(module + ".") and not module.startswith("unittest."):
        return os.path.abspath(file) + "::" + test.id()[len(module) + 1 :].replace(".", "::", 1)
    return test.id()


class Counter:
    def __init__(self, log, suite, suite_class):
        self.log = log
        self.names = {}
        self.outcomes = {}
        for test in leaves(suite, suite_class):
            if type(test).__name__ == "_FailedTest":
                log.say("broken", *culprit(test._exception))
            else:
                self.names[test.id()] = name_of(test)
        log.say("skipped", *self.names.values())  # Until it is reached.
        log.say("runs", "tests")

    def listen(self, result):
        for event in EVENTS:
            if hasattr(result, event):
                setattr(result, event, self.listener(event, getattr(result, event)))

    def listener(self, event, method):
        def heard(*args, **named):
            try:
                self.hear(event, *args, **named)
            except Exception:
                pass
            return method(*args, **named)

        return heard

    def hear(self, event, test, *details, **named):
        kind, outcome = type(test).__name__, EVENTS[event]
        if kind == "_FailedTest":
            return
        if kind == "_ErrorHolder":  # Such as "setUpClass (module.Class)".
            scope = test.id().partition("(")[2][:-1] + "."
            if outcome == "failed":
                self.log.say(outcome, *(n for i, n in self.names.items() if i.startswith(scope)))
            return
        if event == "addSubTest" and details[1] is not None:
            outcome = "failed"
        test = test.test_case if kind == "_SubTest" else test
        name = self.names.get(test.id()) or name_of(test)
        before = self.outcomes.get(name)
        if before == "failed" or (before == "passed" and kind == "_SubTest"):
            return
        self.outcomes[name] = outcome
        self.log.say(outcome or "failed", name)
