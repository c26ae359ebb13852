#!/bin/sh
# Lays out the image's files in the new folder $1, for this machine's architecture.
# Both the Containerfile and build.py run it, which is what makes their images equal.
# It needs mmdebstrap, strip and pip, and no privileges: nothing is installed, only unpacked.
set -eu
umask 022

root=$(realpath -m "$1")
source=$(realpath "$(dirname "$0")/../..")
suite=trixie
python=3.13
site=/usr/local/lib/python$python/dist-packages

unpack_debian() {
    if [ "$(id -u)" = 0 ]; then mode=root; else mode=chrootless; fi
    # pyudev and inotify_simple find their libraries by running libc-bin's ldconfig.
    mmdebstrap --quiet --mode=$mode --variant=extract --include=python3,libudev1,libc-bin \
        --skip=essential/unlink --skip=cleanup/apt/cache --format=directory $suite "$root"
    # Scanners for known vulnerabilities read this list.
    rm -rf "$root/var/lib/dpkg"
    mkdir -p "$root/var/lib/dpkg/status.d"
    for package in "$root"/var/cache/apt/archives/*.deb; do
        dpkg-deb --field "$package" > "$root/var/lib/dpkg/status.d/$(dpkg-deb --field "$package" Package)"
    done
}

trim() (
    cd "$root"
    find usr/bin usr/sbin -mindepth 1 ! -name 'python3*' ! -name ldconfig -delete
    find usr/share/doc ! -type d ! -type l ! -name copyright -delete
    find usr/share -mindepth 1 -maxdepth 1 ! -name doc -exec rm -r {} +
    find etc -mindepth 1 -maxdepth 1 ! -name 'ld.so.*' ! -name 'python3*' ! -name protocols -exec rm -r {} +
    rm -rf dev tmp usr/lib/*/gconv usr/lib/dpkg usr/libexec var/cache var/log var/lib/apt var/tmp
    rm -rf usr/lib/*/libdb-* usr/lib/*/libsqlite3.* usr/lib/python$python/pydoc_data
    cd var/lib/dpkg/status.d
    rm -f debconf dpkg tar tzdata media-types libdb5* libsqlite3*
)

add_basics() (
    cd "$root"
    for folder in bin sbin lib lib64; do
        if [ -d usr/$folder ] && [ ! -e $folder ]; then ln -s usr/$folder $folder; fi
    done
    mkdir -m 1777 tmp
    printf 'root:x:0:0::/:\nnobody:x:65534:65534::/:\n' > etc/passwd
    printf 'root:x:0:\nnogroup:x:65534:\n' > etc/group
    printf 'ID=debian\nVERSION_ID=13\nVERSION_CODENAME=%s\n' $suite > etc/os-release
    usr/sbin/ldconfig -X -r "$root"
    rm -rf var/cache
)

pip_install() {
    "${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
        --no-deps --no-compile --only-binary=:all: --python-version $python --target "$root$site" "$@"
}

add_nearfar() {
    "${PYTHON:-python3}" -m pip wheel --quiet --disable-pip-version-check --no-deps -w "$root/tmp" "$source"
    pip_install -r "$source/requirements.lock" "$root"/tmp/nearfar-*.whl
    rm -r "$root"/tmp/nearfar-*.whl "${root:?}$site/bin" "$root$site"/nearfar-*.dist-info/direct_url.json
    find "$root$site" -name '*.so' -exec strip --strip-debug {} +
    printf '#!/usr/bin/python3 -I\nfrom agent.cli.main import main\n\nmain()\n' > "$root/usr/bin/nearfar"
    chmod 755 "$root/usr/bin/nearfar"
}

# The root is read-only, so Python could not keep what it compiles at each start.
compile() {
    libraries=$(dirname "$root"/usr/lib/*/libc.so.6)
    "$libraries"/ld-linux-*.so.? --library-path "$libraries" "$root/usr/bin/python$python" -I -S -B \
        -m compileall -q --invalidation-mode=unchecked-hash -s "$root" -p / "$root/usr/lib/python$python" "$root$site"
}

mkdir "$root"
unpack_debian
trim
add_basics
add_nearfar
compile
