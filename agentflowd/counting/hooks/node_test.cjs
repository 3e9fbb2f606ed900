// Listens to the stream that Node's test runner feeds its reporters from.
"use strict";
const fs = require("fs");
const path = require("path");
const { Readable } = require("stream");

const FILTER = /--test-(name-pattern|skip-pattern|only)/;

// Node reports a file that defines no test as one that passed. That is true of a plain script.
function isPlainScript(file) {
  if (FILTER.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`)) return false;
  const text = fs.readFileSync(file, "utf8");
  return text.trim() !== "" && !text.includes("node:test");
}

function listener(log) {
  const name = log.namer();
  const titles = [];
  const marked = (mark) => mark !== undefined && mark !== false;
  log.say("runs", "tests");
  return (type, test) => {
    if (type === "test:start") titles.splice(test.nesting, Infinity, test.name);
    if (type !== "test:pass" && type !== "test:fail") return;
    const outcome = type === "test:pass" ? "passed" : "failed";
    const { type: kind, error } = test.details;
    const file = test.file ? test.file.replace(/^file:.*/, require("url").fileURLToPath) : "";
    if (test.nesting === 0 && path.resolve(test.name) === file) {
      if (outcome === "failed") log.say(isPlainScript(file) ? "failed" : "broken", file);
      else if (isPlainScript(file)) log.say(outcome, file);
    } else if (kind !== "suite" || (error && error.failureType !== "subtestsFailed")) {
      const skipped = [test.skip, test.todo, test.expectFailure].some(marked);
      log.say(skipped ? "skipped" : outcome, name(file, [...titles.slice(0, test.nesting), test.name]));
    }
  };
}

module.exports = ({ guarded, isCounting, openLog }) => {
  if (process.env.NODE_TEST_CONTEXT) return;
  // Without --test, a program is known to be a runner only by its first event.
  let log = process.execArgv.includes("--test") ? openLog() : undefined;
  const { push } = Readable.prototype;

  const listen = guarded((stream, first) => {
    Readable.prototype.push = push;
    if (!log && !isCounting()) return;
    const hear = guarded(listener((log = log || openLog())));
    hear(first.type, first.data);
    for (const type of ["test:start", "test:pass", "test:fail"]) {
      stream.on(type, (test) => hear(type, test));
    }
  });

  Readable.prototype.push = function (chunk) {
    if (chunk && this.constructor && this.constructor.name === "TestsStream") listen(this, chunk);
    return push.apply(this, arguments);
  };
};
