"""Runs in the guest: prints what each named file holds, at first and after every write to it."""

import ctypes
import os
import struct
import sys
from pathlib import Path

IN_MODIFY = 2


def show(path: str) -> None:
    print(f"{path}={Path(path).read_text().strip()}", flush=True)


def main() -> None:
    libc = ctypes.CDLL(None)
    queue = libc.inotify_init()
    watched = {libc.inotify_add_watch(queue, path.encode(), IN_MODIFY): path for path in sys.argv[1:]}
    for path in watched.values():
        show(path)
    while True:
        for watch, *_ in struct.iter_unpack("iIII", os.read(queue, 4096)):
            show(watched[watch])


if __name__ == "__main__":
    main()
