#!/bin/sh
# Installs what the lab needs on Debian 12 or later. Run it as root.
set -eu

packages="binutils debian-archive-keyring e2fsprogs mmdebstrap openssh-client openssl qemu-system-x86 util-linux"

# shellcheck disable=SC2086
if [ "$(dpkg-query -W -f '${db:Status-Status}\n' $packages 2>&1 | sort -u)" != installed ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
fi

"$(dirname "$0")/kubernetes/install-tools.sh" > /dev/null
