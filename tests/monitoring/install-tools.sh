#!/bin/sh
# Prints a folder with Prometheus and promtool. Unless both are on PATH, it unpacks Debian's into a cache, once.
# Installing the package would start a server, and conda-forge's has no promtool.
set -eu

if command -v prometheus > /dev/null && promtool=$(command -v promtool); then
    dirname "$promtool"
    exit
fi
folder=${XDG_CACHE_HOME:-$HOME/.cache}/nearfar-prometheus
mkdir -p "$folder"
cd "$folder"
exec 9> lock
flock 9
if [ ! -e done ]; then
    if ! apt-get download -qq prometheus >&2; then
        echo "$0: Debian's prometheus could not be fetched. Run apt-get update," >&2
        echo "or put prometheus and promtool on PATH, then run this again." >&2
        exit 1
    fi
    dpkg-deb --extract prometheus_*.deb .
    if [ ! -e usr/bin/promtool ]; then
        # Some releases have it in a package of its own.
        apt-get download -qq promtool >&2
        dpkg-deb --extract promtool_*.deb .
    fi
    rm ./*.deb
    touch done
fi
echo "$folder/usr/bin"
