#!/usr/bin/env bash
# For the tests of the service: a user manager, a second plist parser, and the desktop notifier.
set -euo pipefail

packages=(systemd libplist-utils libnotify-bin dbus-daemon dbus-bin)
command -v apt-get >/dev/null || exit 0
if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed)" != "${#packages[@]}" ]; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -q
    $as_root apt-get install -qy -o DPkg::Lock::Timeout=300 --no-install-recommends "${packages[@]}"
fi
