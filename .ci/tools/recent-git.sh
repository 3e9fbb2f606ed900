#!/bin/sh
# A git that has reftables, which came with 2.45. The other tests use the machine's own.
set -eu

[ -x "$TOOLS/bin/recent-git" ] && exit 0
if git init -h | grep -q ref-format; then
    ln -sf "$(command -v git)" "$TOOLS/bin/recent-git"
else
    micromamba create --quiet --yes --prefix "$TOOLS/git" --channel conda-forge 'git>=2.45'
    ln -sf "$TOOLS/git/bin/git" "$TOOLS/bin/recent-git"
fi
