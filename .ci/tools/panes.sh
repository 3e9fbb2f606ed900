#!/bin/sh
# tmux, in which the tests open panes and look at screens, and the hosts of the status lines.
set -eu

if ! { command -v tmux && command -v nvim && command -v zsh; } >/dev/null 2>&1; then
    if [ "$(uname)" = Linux ]; then
        apt-get update -qq
        apt-get install -y -qq --no-install-recommends tmux neovim zsh
    else
        brew install tmux neovim
    fi
fi
