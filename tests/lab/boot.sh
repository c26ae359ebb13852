#!/bin/sh
# The guest's first process: lays this run's files over the root, then hands over to systemd.
set -e
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin

cp -RP /lab/overlay/. /
mount -t proc proc /proc
mount -t sysfs sysfs /sys
modprobe -a virtio_net overlay

# The kernel numbers the NICs by bus, and ours for ssh is on the first.
ip -batch - <<LINKS
link set lo up
link set eth0 up
address add 10.0.2.15/24 dev eth0
route add default via 10.0.2.2
link set eth1 up
LINKS

exec /usr/lib/systemd/systemd --unit=lab.target
