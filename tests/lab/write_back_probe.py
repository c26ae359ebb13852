"""Runs in the guest: runs a command, and prints for how long each named file then held another value."""

import ctypes
import json
import os
import select
import struct
import subprocess
import sys
import time

IN_MODIFY = 2
QUIET_SECONDS = 1
GIVE_UP_SECONDS = 20


def main() -> None:
    command, *paths = sys.argv[1:]
    libc = ctypes.CDLL(None)
    queue = libc.inotify_init()
    watched = {libc.inotify_add_watch(queue, path.encode(), IN_MODIFY): path for path in paths}
    handles = {path: os.open(path, os.O_RDONLY) for path in paths}
    right = {path: os.pread(handle, 4096, 0) for path, handle in handles.items()}
    # It must see a wrong value before the agent has replaced it.
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    child = subprocess.Popen(command, shell=True, stdout=subprocess.DEVNULL)
    wrong_since: dict[str, float] = {}
    spells = []
    while True:
        if select.select([queue], [], [], GIVE_UP_SECONDS if wrong_since else QUIET_SECONDS)[0]:
            now = time.monotonic()
            for watch, *_ in struct.iter_unpack("iIII", os.read(queue, 4096)):
                path = watched[watch]
                if os.pread(handles[path], 4096, 0) != right[path]:
                    wrong_since.setdefault(path, now)
                elif path in wrong_since:
                    spells.append((os.path.basename(path), now - wrong_since.pop(path)))
        elif child.poll() is not None:
            break
    if child.returncode or wrong_since:
        sys.exit(f"the command ended with {child.returncode}; never repaired: {list(wrong_since)}")
    print(json.dumps(spells))


if __name__ == "__main__":
    main()
