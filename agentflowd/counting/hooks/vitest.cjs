// Reads Vitest's own record as its process ends. A reporter of ours would replace the project's.
"use strict";
const fs = require("fs");
const path = require("path");

const RUNS_NO_TESTS = /^(list|bench|init)( |$)|--(clearCache|listTags)/;
const OUTCOMES = { pass: "passed", fail: "failed", run: "failed" };

module.exports = ({ guarded, openLog }) => {
  if (!/\/vitest(\.mjs)?$/.test(process.argv[1] || "")) return;
  const [, program, ...words] = process.argv;
  if (RUNS_NO_TESTS.test(words.join(" "))) return;
  const log = openLog();
  const instances = new Set();

  function sayTasks(suite, file, titles, name) {
    const failed = (task) => task.result && task.result.state === "fail";
    if (failed(suite) && !suite.tasks.some(failed)) {
      const whole = titles.length ? name(file, titles) : file;
      log.say(suite.tasks.length || titles.length ? "failed" : "broken", whole);
    }
    for (const task of suite.tasks) {
      const here = [...titles, task.name];
      const outcome = OUTCOMES[task.result && task.result.state] || "skipped";
      if (task.tasks) sayTasks(task, file, here, name);
      else log.say(task.fails && outcome === "passed" ? "skipped" : outcome, name(file, here));
    }
  }

  function sayAll() {
    for (const vitest of instances) {
      for (const file of vitest.state.getFiles()) {
        const project = file.projectName ? ` [${file.projectName}]` : "";
        sayTasks(file, file.filepath + project, [], log.namer());
      }
      log.say("runs", "tests");
    }
  }

  function listen(chunk) {
    const { prototype } = Object.values(chunk).find((value) => value && value.name === "Vitest");
    for (const method of ["report", "close"]) {
      const own = prototype[method];
      prototype[method] = function (...args) {
        instances.add(this);
        return own.apply(this, args);
      };
    }
    process.on("exit", guarded(sayAll));
  }

  // Vitest sets this variable once it has loaded its class, and before it reads its settings.
  const waiting = setInterval(
    guarded(() => {
      if (!process.env.VITEST) return;
      clearInterval(waiting);
      const dist = path.join(fs.realpathSync(program), "../dist");
      const chunks = ["chunks", "vendor"].map((name) => path.join(dist, name)).find(fs.existsSync);
      for (const name of fs.readdirSync(chunks).filter((name) => name.startsWith("cli-api."))) {
        import(require("url").pathToFileURL(path.join(chunks, name))).then(listen).catch(() => {});
      }
    }),
    1,
  ).unref();
};
