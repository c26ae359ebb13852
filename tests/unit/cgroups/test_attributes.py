import errno
import os

import pytest

from cgroups.errors import Absent
from cgroups.files import MountedTree

NAME = "user.test"


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "root/pod/app").mkdir(parents=True)
    (tmp_path / "root/pod/cpuset.cpus").touch()
    (tmp_path / "outside").mkdir()
    (tmp_path / "root/pod/link").symlink_to(tmp_path / "outside")
    return MountedTree(tmp_path / "root")


def test_only_cgroups_are_children(tree):
    assert [tree.children(parts) for parts in ((), ("pod",))] == [[("pod",)], [("pod", "app")]]


def test_an_attribute_is_set_and_removed(tree):
    try:
        os.setxattr(tree.root, NAME, b"1")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    for value in ("2-3", "", ""):
        tree.set_attribute(("pod",), NAME, value)
        assert tree.attribute(("pod",), NAME) == value
        assert (NAME in os.listxattr(tree.root / "pod")) == bool(value)


@pytest.mark.parametrize("name", ["missing", "link"])
def test_a_missing_cgroup_or_a_link_is_absent(tree, name):
    with pytest.raises(Absent):
        tree.set_attribute(("pod", name), NAME, "1")


def test_only_a_lack_of_support_is_passed_over(tree, monkeypatch):
    codes = iter((errno.EOPNOTSUPP, errno.EROFS))

    def refuse(*_):
        raise OSError(next(codes), "refused")

    monkeypatch.setattr(os, "setxattr", refuse)
    tree.set_attribute(("pod",), NAME, "1")
    with pytest.raises(OSError, match="refused"):
        tree.set_attribute(("pod",), NAME, "1")
