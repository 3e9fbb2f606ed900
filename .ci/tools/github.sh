#!/bin/sh
# GitHub's published description of its REST API, against which the tests' server checks itself.
set -eu

version=24.0.0
target="$TOOLS/github-openapi-$version.json"
[ -f "$target" ] && exit 0

scratch=$(mktemp -d "$TOOLS/github.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
# The package describes every edition of GitHub, and only one file of it is needed.
(cd "$scratch" && npm pack --silent "@octokit/openapi@$version" >/dev/null)
tar -xzf "$scratch"/*.tgz -C "$scratch" package/generated/api.github.com.json
mv "$scratch/package/generated/api.github.com.json" "$target"
