#!/usr/bin/env bash
# The real `bd`. Its makers' way is `go install`. Where no 1.x release is served, conda-forge's
# 0.62 stands in, with MariaDB in place of the Dolt server that it needs (tests/graphs/database.py).
set -euo pipefail

module=github.com/steveyegge/beads
mkdir -p "$TOOLS/bin"

if [ ! -x "$TOOLS/bin/bd" ]; then
    served=$(go list -m -versions "$module" | tr ' ' '\n' | grep -E '^v1\.[0-9]+\.[0-9]+$' || true)
    release=$(grep '^v1\.3\.' <<<"$served" | tail -1 || tail -1 <<<"$served")
    if [ -n "$release" ]; then
        GOBIN="$TOOLS/bin" CGO_ENABLED=1 GOFLAGS=-tags=gms_pure_go go install "$module/cmd/bd@$release"
    else
        micromamba create --quiet --yes --prefix "$TOOLS/beads" --channel conda-forge beads=0.62.0
        ln -sf "$TOOLS/beads/bin/bd" "$TOOLS/bin/bd"
    fi
fi

if [ -d "$TOOLS/beads" ]; then
    if [ ! -x /usr/sbin/mariadbd ]; then
        # The core packages have the programs and start no service.
        apt-get update -q
        apt-get install -qy --no-install-recommends mariadb-server-core mariadb-client-core
    fi
    ln -sf /usr/sbin/mariadbd "$TOOLS/bin/mariadbd"
fi
