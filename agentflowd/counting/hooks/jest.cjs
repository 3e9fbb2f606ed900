// Stands between Jest's own packages, so that the project's reporters stay as they are.
"use strict";
const Module = require("module");

const OUTCOMES = { passed: "passed", failed: "failed" };
const RUNS_NO_TESTS = ["listTests", "showConfig", "clearCache", "collectTests"];

module.exports = ({ guarded, isCounting, openLog }) => {
  let log;

  const begin = (argv) => {
    if (RUNS_NO_TESTS.some((option) => argv[option])) return;
    if (!log && isCounting()) log = openLog();
    if (log) log.say("runs", "tests");
  };

  const fileEnded = (_, { testFilePath, testResults, testExecError }) => {
    const name = log.namer();
    if (testExecError) log.say(testResults.length ? "failed" : "broken", testFilePath);
    for (const { ancestorTitles, title, status, failing } of testResults) {
      const outcome = failing && status === "passed" ? "skipped" : OUTCOMES[status] || "skipped";
      log.say(outcome, name(testFilePath, [...ancestorTitles, title]));
    }
  };

  const listeners = new Map([
    ["@jest/core", ["runCLI", guarded(begin)]],
    ["@jest/test-result", ["addResult", guarded(fileEnded)]],
  ]);
  const load = Module.prototype.require;
  Module.prototype.require = function (request) {
    const exported = load.apply(this, arguments);
    if (!listeners.has(request)) return exported;
    const [method, listener] = listeners.get(request);
    if (typeof exported[method] !== "function") return exported;
    const heard = (...args) => (listener(...args), exported[method](...args));
    return Object.defineProperties(
      {},
      { ...Object.getOwnPropertyDescriptors(exported), [method]: { value: heard, enumerable: true } },
    );
  };
};
