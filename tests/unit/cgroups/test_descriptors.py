import os
import resource
import shutil

from cgroups.cgroup import Cgroup
from cgroups.files import MountedTree


def test_more_cgroups_than_descriptors_can_all_be_written(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpuset")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = 2 * max(map(int, os.listdir("/dev/fd"))) + 128
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, limits[1]))
    try:
        tree = MountedTree(tmp_path)
        cgroups = [Cgroup(tree, ("pod", str(number))) for number in range(2 * most)]
        for cgroup in cgroups:
            tmp_path.joinpath(*cgroup.parts).mkdir(parents=True)
            cgroup.set_cpus(0xFF)
            cgroup.set_cpus(0x0F)
        assert {cgroup.cpus() for cgroup in cgroups} == {0x0F}
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_an_ancestor_that_is_made_anew_is_found_again(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpuset")
    tree, parts = MountedTree(tmp_path), ("kubepods", "burstable", "pod", "app")
    for cpus in (1, 2):
        tmp_path.joinpath(*parts).mkdir(parents=True)
        Cgroup(tree, parts).set_cpus(1 << cpus)
        assert tmp_path.joinpath(*parts, "cpuset.cpus").read_text() == f"{cpus}\n"
        shutil.rmtree(tmp_path / "kubepods")
