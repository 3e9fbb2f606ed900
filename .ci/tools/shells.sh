#!/bin/sh
# A second shell to try completion in.
set -eu

if [ "$(uname)" = Linux ] && ! command -v fish >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends fish
fi
