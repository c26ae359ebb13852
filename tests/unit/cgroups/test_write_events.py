"""Real inotify, on ordinary files that are opened as the kernel's are."""

import asyncio
from pathlib import Path

import pytest

from cgroups.cgroup import Cgroup
from cgroups.files import MountedTree

SCOPE = ("pod.slice", "app.scope")
FILES = ("cpuset.cpus", "cpuset.mems")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpuset")
    folder = tmp_path.joinpath(*SCOPE)
    folder.mkdir(parents=True)
    for name in FILES:
        (folder / name).write_text("0-7\n")
    return folder


@pytest.fixture
def tree(tmp_path, folder):
    return MountedTree(tmp_path)


async def test_another_programs_write_is_announced_until_its_watch_is_removed(tree, folder):
    events, ready = tree.write_events(), asyncio.Event()
    cpus, mems = (events.add(SCOPE, name) for name in FILES)
    events.when_ready(ready.set)
    (folder / "cpuset.cpus").write_text("0\n")
    await ready.wait()
    assert list(events.take()) == [cpus]
    events.remove(mems)
    events.take()
    (folder / "cpuset.mems").write_text("0\n")
    assert not events.take()


def test_the_trees_own_writes_cause_no_event(tree):
    events, cgroup = tree.write_events(), Cgroup(tree, SCOPE)
    events.add(SCOPE, "cpuset.cpus")
    assert cgroup.cpus() == 0xFF
    cgroup.set_cpus(0x0F)
    cgroup.forget_layout()
    assert (cgroup.cpus(), list(events.take())) == (0x0F, [])


def test_a_read_causes_no_event_when_no_more_files_can_be_kept_open(tree):
    """Each event leads to a read, so that would never end."""
    tree.most_open = 0
    events = tree.write_events()
    events.add(SCOPE, "cpuset.cpus")
    assert (Cgroup(tree, SCOPE).cpus(), list(events.take())) == (0xFF, [])


def test_an_overflow_is_told(tree, folder):
    events = tree.write_events()
    for name in FILES:
        events.add(SCOPE, name)
    capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    # The kernel merges an event with the last one if they are alike.
    for turn in range(capacity + 1):
        (folder / FILES[turn % 2]).open("a").close()
    assert events.take() is None
    assert not events.take() and events.take() is not None


def test_a_removed_cgroup_cannot_be_watched_and_its_watch_can_be_removed(tree, folder):
    events = tree.write_events()
    watch = events.add(SCOPE, "cpuset.cpus")
    (folder / "cpuset.cpus").unlink()
    events.remove(watch)
    with pytest.raises(FileNotFoundError):
        events.add(SCOPE, "cpuset.cpus")


def test_only_scopes_and_slices_of_a_real_tree_belong_to_systemd(tree):
    assert not tree.belongs_to_systemd(SCOPE)
    tree.plain = False
    paths = (SCOPE, SCOPE[:1], ("kubepods", "pod", "app"), ())
    assert [tree.belongs_to_systemd(parts) for parts in paths] == [True, True, False, False]
