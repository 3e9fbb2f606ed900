#!/usr/bin/env bash
# The test runners whose tests are counted, beyond those that come with Python, Go, Rust and Node.
set -euo pipefail

packages=(jest@30.5.2 vitest@4.1.12)
folder="$TOOLS/runners"

mkdir -p "$folder" "$TOOLS/bin"
if [ "$(cat "$folder/installed" 2>/dev/null)" != "${packages[*]}" ]; then
    npm install --prefix "$folder" --no-audit --no-fund --no-package-lock "${packages[@]}"
    echo "${packages[*]}" >"$folder/installed"
fi
for program in jest vitest; do
    ln -sf "$folder/node_modules/.bin/$program" "$TOOLS/bin/$program"
done

if [ ! -x "$TOOLS/gradle/bin/gradle" ]; then
    # It runs on the JDK that Maven uses.
    micromamba create --quiet --yes --prefix "$TOOLS/gradle" --channel conda-forge --no-deps gradle=9.3.1
fi
ln -sf "$TOOLS/gradle/bin/gradle" "$TOOLS/bin/gradle"

if [ ! -x "$TOOLS/bin/tox" ]; then
    python3 -m venv "$TOOLS/tox"
    "$TOOLS/tox/bin/pip" install --quiet tox==4.71.1
    ln -sf "$TOOLS/tox/bin/tox" "$TOOLS/bin/tox"
fi
