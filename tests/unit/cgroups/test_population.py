import threading

import pytest

from cgroups import population
from cgroups.population import when_populated

STEPS = ("another cgroup", "folder", "process")


def take(step, folder):
    if step == "another cgroup":
        folder.with_name("other").mkdir()
    elif step == "folder":
        # The kernel's folder has its files from the first moment.
        draft = folder.parent.with_name("draft")
        draft.mkdir()
        (draft / "cgroup.events").write_text("populated 0\n")
        folder.symlink_to(draft)
    else:
        with open(folder / "cgroup.events", "r+") as events:
            events.write("populated 1\n")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pod").mkdir()
    return tmp_path / "pod/app"


@pytest.mark.parametrize("earlier", range(len(STEPS) + 1))
def test_each_step_wakes_it_and_only_a_process_ends_the_wait(folder, earlier, monkeypatch):
    for step in STEPS[:earlier]:
        take(step, folder)
    later, read = list(STEPS[earlier:]), population.INotify.read

    def read_during_a_step(changes, timeout):
        threading.Timer(0.01, take, (later.pop(0), folder)).start()
        assert read(changes, timeout), "nothing woke it"

    monkeypatch.setattr(population.INotify, "read", read_during_a_step)
    assert when_populated(folder, 30, lambda: "acted") == "acted"
    assert later == []


@pytest.mark.parametrize("steps", range(len(STEPS)))
def test_it_gives_up_without_acting(folder, steps):
    for step in STEPS[:steps]:
        take(step, folder)
    assert when_populated(folder, 0.01, lambda: "acted") is None


def test_a_missing_parent_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        when_populated(tmp_path / "pod/app", 30, list)
