#!/bin/sh
# Fetches Kubernetes, etcd and helm from conda-forge into the lab's cache, once, and prints their folder.
set -eu

packages="kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3
    kubernetes-helm=4.2.0 etcd=3.4.16"
cache=${NEARFAR_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/nearfar-lab}
prefix=$cache/kubernetes-$(echo "$packages" | sha256sum | cut -c1-12)

mkdir -p "$cache"
exec 9> "$prefix.lock"
flock 9
if [ ! -e "$prefix/done" ]; then
    if ! command -v micromamba > /dev/null; then
        echo "$0: micromamba is not on PATH. It fetches Kubernetes, etcd and helm from conda-forge;" >&2
        echo "install it as https://mamba.readthedocs.io describes, then run this again." >&2
        exit 1
    fi
    rm -rf "$prefix"
    # shellcheck disable=SC2086
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge $packages >&2
    touch "$prefix/done"
fi
echo "$prefix/bin"
