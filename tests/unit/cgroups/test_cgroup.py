import errno
import mmap
import os
import shutil

import pytest

from cgroups.cgroup import Cgroup, Quota
from cgroups.errors import Absent, NoController
from cgroups.files import MountedTree
from tests.support.files import write_whole


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "cgroup"
    root.mkdir()
    (root / "cgroup.controllers").write_text("cpuset cpu memory\n")
    return root


def make(root, path="pod/app", files=None):
    (root / path).mkdir(parents=True, exist_ok=True)
    for name, text in (files or {}).items():
        (root / path / name).write_text(f"{text}\n")
    return Cgroup(MountedTree(root), tuple(path.split("/")))


@pytest.mark.parametrize(
    ("controllers", "lack"),
    [
        pytest.param("cpuset cpu\n", "", id="cgroup v2"),
        pytest.param("cpu memory\n", "does not list cpuset", id="no controller"),
        pytest.param(None, "is not a cgroup v2 mount", id="cgroup v1"),
    ],
)
def test_a_tree_says_what_it_lacks(tmp_path, controllers, lack):
    if controllers:
        (tmp_path / "cgroup.controllers").write_text(controllers)
    found = MountedTree(tmp_path).lack
    assert lack in found
    assert bool(found) == bool(lack)


def test_values_are_read(root):
    files = {
        "cpuset.cpus": "0-3,8",
        "cpuset.cpus.effective": "0-3",
        "cpuset.mems": "1",
        "cpuset.mems.effective": "1",
        "cpu.max": "200000 50000",
        "memory.current": "4096",
        "cpu.stat": "usage_usec 77\nuser_usec 70",
        "cgroup.procs": "0\n12",
    }
    cgroup = make(root, files=files)
    assert (cgroup.cpus(), cgroup.effective_cpus(), cgroup.mems(), cgroup.effective_mems()) == (
        0x10F,
        15,
        2,
        2,
    )
    assert (cgroup.quota(), cgroup.memory_used(), cgroup.cpu_used()) == (Quota(200000, 50000), 4096, 77)
    assert cgroup.holds_process(12)
    assert not cgroup.holds_process(1)


def test_throttling_by_the_pods_quota_counts_on_any_kernel(root):
    make(root, "pod", {"cpu.stat": "throttled_usec 30"})
    assert make(root, files={"cpu.stat": "usage_usec 1"}).cpu_throttled() is None
    assert make(root, files={"cpu.stat": "usage_usec 1\nthrottled_usec 5"}).cpu_throttled() == 35
    assert make(root, files={"cpu.stat.local": "throttled_usec 33"}).cpu_throttled() == 33


def test_refaults_are_those_of_file_pages_in_bytes(root):
    assert make(root).refaulted() is None
    assert make(root, files={"memory.stat": "file 8192\nworkingset_refault 9"}).refaulted() is None
    stat = "workingset_refault_anon 7\nworkingset_refault_file 3\nworkingset_activate_file 2"
    assert make(root, files={"memory.stat": stat}).refaulted() == 3 * mmap.PAGESIZE


def test_pages_are_counted_by_node(root):
    assert make(root).memory_by_node() is None
    files = {
        "memory.numa_stat": "anon N0=1 N2=20\nfile N0=300 N2=0\nfile_mapped N0=7 N2=7",
        "hugetlb.2MB.numa_stat": "total=4000 N0=0 N2=4000",
    }
    assert make(root, files=files).memory_by_node([2 << 20]) == {0: 301, 2: 4020}


def test_a_plain_directory_may_lack_any_file(root):
    cgroup = make(root)
    assert (cgroup.cpus(), cgroup.effective_cpus(), cgroup.quota(), cgroup.memory_used()) == (
        0,
        0,
        None,
        None,
    )
    assert not cgroup.has_ended()
    cgroup.set_cpus(0b110)
    assert (root / "pod/app/cpuset.cpus").read_text() == "1-2\n"


def test_the_kernels_missing_file_is_a_missing_controller(root):
    (root / "app").mkdir()
    tree = MountedTree(root)
    tree.plain = False
    with pytest.raises(NoController, match=r"no cpuset\.cpus"):
        Cgroup(tree, ("app",)).set_cpus(1)
    assert not list((root / "app").iterdir())


def test_a_shorter_value_covers_the_old_one_without_emptying_the_file(root):
    cgroup = make(root, files={"cpuset.cpus": "0-3,8-11"})
    cgroup.set_cpus(0b100)
    assert (root / "pod/app/cpuset.cpus").read_text() == "2".ljust(9, "\n")
    assert cgroup.cpus() == 0b100


def test_a_reader_never_joins_the_old_value_to_the_end_of_a_longer_one(root):
    cgroup = make(root, files={"cpuset.cpus": ""})
    with open(root / "pod/app/cpuset.cpus", "rb", buffering=0) as reader:
        begun = reader.read(4096)
        cgroup.set_cpus(0b1111)
        assert begun + reader.read(4096) == b"\n"
    assert {path.name: path.read_text() for path in (root / "pod/app").iterdir()} == {"cpuset.cpus": "0-3\n"}


def test_an_empty_set_is_never_written(root):
    cgroup = make(root, files={"cpuset.cpus": "1"})
    with pytest.raises(OSError, match="empty set"):
        cgroup.set_cpus(0)
    assert cgroup.cpus() == 2


def test_a_directory_may_come_go_and_come_again(root):
    cgroup = Cgroup(MountedTree(root), ("pod", "app"))
    with pytest.raises(Absent):
        cgroup.set_cpus(1)
    assert not cgroup.has_ended(), "it was never seen, so it may yet come"
    assert not (root / "pod").exists()
    make(root, files={"cpuset.cpus": "1"})
    assert cgroup.cpus() == 2
    shutil.rmtree(root / "pod")
    make(root, files={"cpuset.cpus": "2"})
    assert cgroup.cpus() == 4
    shutil.rmtree(root / "pod")
    assert cgroup.has_ended()


@pytest.mark.parametrize(("populated", "ended"), [(1, False), (0, True)])
def test_an_unpopulated_cgroup_has_ended(root, populated, ended):
    assert make(root, files={"cgroup.events": f"populated {populated}\nfrozen 0"}).has_ended() == ended


@pytest.mark.parametrize("link", ["pod", "pod/app", "pod/app/cpuset.cpus"])
def test_no_symbolic_link_leads_a_write_out_of_the_root(root, tmp_path, link):
    outside = tmp_path / "outside"
    (outside / "pod/app").mkdir(parents=True)
    (outside / "pod/app/cpuset.cpus").write_text("precious")
    (root / link).parent.mkdir(parents=True, exist_ok=True)
    (root / link).symlink_to(outside / link)
    with pytest.raises(OSError, match=r"no cgroup|symbolic links"):
        Cgroup(MountedTree(root), ("pod", "app")).set_cpus(1)
    assert (outside / "pod/app/cpuset.cpus").read_text() == "precious"


def test_cruns_child_is_written_too_and_binds(root):
    cgroup = make(root, "a.slice/crio-1.scope", {"cpuset.cpus": "0-7", "cpu.max": "max 100000"})
    child = make(root, "a.slice/crio-1.scope/container", {"cpuset.cpus": "2-3", "cpu.max": "5000 100000"})
    assert (cgroup.cpus(), cgroup.quota()) == (0b1100, Quota(5000))
    cgroup.set_cpus(1 << 9)
    cgroup.set_quota(Quota(None))
    assert (child.cpus(), child.quota()) == (1 << 9, Quota(None))
    assert (root / "a.slice/crio-1.scope/cpuset.cpus").read_text().strip() == "9"


def test_a_malformed_quota_is_an_error(root):
    with pytest.raises(OSError, match="holds 'lots'"):
        make(root, files={"cpu.max": "lots"}).quota()


def open_below(root):
    paths = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
    return sorted(os.path.basename(path) for path in paths if path.startswith(str(root)))


def test_a_forgotten_cgroup_holds_no_descriptor(root):
    cgroup = make(root, files={"cpuset.cpus": "1", "cpu.max": "max"})
    cgroup.set_cpus(1)
    assert cgroup.quota() == Quota(None)
    assert open_below(root) == ["app", "cpuset.cpus"]
    del cgroup
    assert open_below(root) == []


def test_files_are_not_kept_open_when_descriptors_are_scarce(root, monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda kind: (8, 8))
    cgroup = make(root, files={"cpuset.cpus": "1"})
    cgroup.set_cpus(1)
    assert (cgroup.cpus(), open_below(root)) == (1, [])


def test_a_file_that_is_replaced_is_opened_anew(root):
    cgroup = make(root, files={"cpuset.cpus": "1"})
    assert cgroup.cpus() == 0b10
    write_whole(root / "pod/app/cpuset.cpus", "2\n")
    assert cgroup.cpus() == 0b100


def test_a_kernel_file_that_was_removed_is_opened_anew(root, monkeypatch):
    make(root, files={"cpuset.cpus": "1"})
    tree = MountedTree(root)
    tree.plain = False
    directory, real = tree.directory(("pod", "app")), os.pread

    def pread_as_the_kernel_does(fd, *place):
        if not os.fstat(fd).st_nlink:
            raise OSError(errno.ENODEV, "No such device")
        return real(fd, *place)

    monkeypatch.setattr(os, "pread", pread_as_the_kernel_does)
    assert directory.read("cpuset.cpus") == "1"
    shutil.rmtree(root / "pod")
    make(root, files={"cpuset.cpus": "2"})
    assert directory.read("cpuset.cpus") == "2"
    shutil.rmtree(root / "pod")
    with pytest.raises(Absent):
        directory.read("cpuset.cpus")


def test_a_read_only_mount_can_still_be_read(root, monkeypatch):
    cgroup, real = make(root, files={"cpuset.cpus": "1"}), os.open

    def open_only_to_read(path, flags, *more, **options):
        if flags & os.O_ACCMODE != os.O_RDONLY:
            raise OSError(errno.EROFS, "Read-only file system")
        return real(path, flags, *more, **options)

    monkeypatch.setattr(os, "open", open_only_to_read)
    assert cgroup.cpus() == 0b10
    with pytest.raises(OSError, match="Read-only"):
        cgroup.set_cpus(1)
