// Node loads this before every program. The hooks run in the project's own Node, however old.
"use strict";
const fs = require("fs");
const path = require("path");

const folder = path.dirname(__dirname);
const { openSync, writeSync } = fs; // Tests may replace these in `fs`.

function isCounting() {
  try {
    return fs.realpathSync(process.env.AGENTFLOW_COUNT || "\0") === folder;
  } catch (_) {
    return false;
  }
}

// A runner that has changed goes uncounted, and works.
function guarded(action) {
  return function (...args) {
    try {
      return action.apply(this, args);
    } catch (_) {}
  };
}

// The log of this process's runner, in the form that counting/lines.py reads.
// The processes that it starts from now on are left alone.
function openLog() {
  const ours = `--require "${process.env.AGENTFLOW_COUNT}/node/preload.cjs"`;
  const options = (process.env.NODE_OPTIONS || "").replace(ours, "").trim();
  const file = openSync(`${folder}/${process.pid}-${process.hrtime().join("")}.lines`, "ax");
  delete process.env.AGENTFLOW_COUNT;
  if (options) process.env.NODE_OPTIONS = options;
  else delete process.env.NODE_OPTIONS;
  const say = (word, name) => writeSync(file, `${word}\t${name.replace(/\n/g, "\\n")}\n`);
  // Tests may share a name, and one of them must be missed when it goes.
  const namer = () => {
    const seen = new Map();
    return (source, titles) => {
      const name = `${source}::${titles.join(" > ")}`;
      seen.set(name, (seen.get(name) || 0) + 1);
      return seen.get(name) > 1 ? `${name} #${seen.get(name)}` : name;
    };
  };
  return { say, namer };
}

if (isCounting()) {
  for (const hook of ["jest", "vitest", "node_test"]) {
    guarded(() => require(`./${hook}.cjs`)({ guarded, isCounting, openLog }))();
  }
}
