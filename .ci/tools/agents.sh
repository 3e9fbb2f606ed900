#!/usr/bin/env bash
# The agent CLIs that the tests run against the scripted model server.
set -euo pipefail

packages=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @github/copilot@1.0.102)
folder="$TOOLS/agents"

mkdir -p "$folder" "$TOOLS/bin"
if [ "$(cat "$folder/installed" 2>/dev/null)" != "${packages[*]}" ]; then
    npm install --prefix "$folder" --no-audit --no-fund --no-package-lock "${packages[@]}"
    echo "${packages[*]}" >"$folder/installed"
fi
for program in claude codex copilot; do
    ln -sf "$folder/node_modules/.bin/$program" "$TOOLS/bin/$program"
done
