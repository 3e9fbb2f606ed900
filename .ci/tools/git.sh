#!/bin/sh
# Git LFS, and ssh-keygen for signed commits.
set -eu

command -v git-lfs >/dev/null && command -v ssh-keygen >/dev/null && exit 0
apt-get update -qq
apt-get install -y -qq --no-install-recommends git-lfs openssh-client
