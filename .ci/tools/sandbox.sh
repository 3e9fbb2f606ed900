#!/bin/sh
# Bubblewrap, and what the tests run inside the sandbox: pnpm, uv and a database server.
set -eu

if [ "$(uname)" = Linux ] && ! { command -v bwrap && ls /usr/lib/postgresql/*/bin/initdb; } >/dev/null 2>&1; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends bubblewrap postgresql
fi

mkdir -p "$TOOLS/bin"
if [ ! -x "$TOOLS/bin/pnpm" ]; then
    npm install --prefix "$TOOLS/pnpm" --no-audit --no-fund --no-package-lock pnpm@12.31.0
    ln -sf "$TOOLS/pnpm/node_modules/.bin/pnpm" "$TOOLS/bin/pnpm"
fi

if [ ! -x "$TOOLS/bin/uv" ]; then
    python3 -m venv "$TOOLS/uv"
    "$TOOLS/uv/bin/pip" install --quiet uv==0.14.0
    ln -sf "$TOOLS/uv/bin/uv" "$TOOLS/bin/uv"
fi
