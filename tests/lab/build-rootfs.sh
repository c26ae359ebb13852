#!/bin/sh
# Builds the guest's root file system in the folder $1: tree/, root.ext4 and vmlinuz.
# The cache is keyed by this file, so what changes often belongs in overlay/ instead.
set -eu

out=$1
tree=$out/tree

# The cloud kernel has NVMe and ext4 built in, so it boots with no initrd. Its package
# still wants a tool that makes one, and tiny-initramfs is the quickest.
packages="linux-image-cloud-amd64 tiny-initramfs systemd systemd-sysv dbus kmod procps
    containerd runc crun containernetworking-plugins iproute2 iptables ca-certificates
    openssh-server python3 busybox-static irqbalance"

# Only the release's own packages, so that the guest changes seldom.
mmdebstrap --quiet --mode=root --variant=apt --architectures=amd64 --include="$packages" \
    --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --setup-hook='sed -i -E "/trixie-(updates|security)/d" "$1/etc/apt/sources.list"' \
    trixie "$tree" ${NEARFAR_LAB_MIRROR:+"deb $NEARFAR_LAB_MIRROR trixie main"}

# Each unit and generator costs a process, which is dear under emulation.
rm -r "$tree"/etc/systemd/system/*.wants "$tree"/usr/lib/systemd/system-generators/*
find "$tree"/usr/lib/systemd/system/*.target.wants -type l \
    ! -name 'dbus.*' ! -name 'systemd-journald*' -delete
rm "$tree"/etc/ssh/ssh_host_* "$tree"/etc/resolv.conf
chroot "$tree" systemd-machine-id-setup --root=/ 2>/dev/null
chroot "$tree" usermod --shell /bin/sh root

mkdir "$tree/lab"
cat > "$tree/sbin/lab-init" <<'INIT'
#!/bin/sh
set -e
mount -t devtmpfs devtmpfs /dev
modprobe virtio_blk
mount -t ext4 /dev/vda /lab
exec /lab/boot.sh
INIT
chmod 755 "$tree/sbin/lab-init"

cp "$tree"/boot/vmlinuz-* "$out/vmlinuz"
mkfs.ext4 -q -O ^has_journal -E lazy_itable_init=0 -d "$tree" "$out/root.ext4" 8G
chmod a+r "$out/vmlinuz" "$out/root.ext4"
