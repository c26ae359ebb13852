import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgroups.errors import PathError
from cgroups.paths import locate


@pytest.mark.parametrize(
    ("path", "directory"),
    [
        pytest.param("/kubepods/burstable/pod1/abc", "kubepods/burstable/pod1/abc", id="cgroupfs"),
        pytest.param("/kubepods/pod1/crio-abc", "kubepods/pod1/crio-abc", id="cgroupfs under CRI-O"),
        pytest.param("k8s.io//abc/", "k8s.io/abc", id="relative, with spare slashes"),
        pytest.param("/odd:name:here", "odd:name:here", id="colons in an absolute path"),
        pytest.param(
            "kubepods-burstable-pod1_2.slice:cri-containerd:abc",
            "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/cri-containerd-abc.scope",
            id="systemd",
        ),
        pytest.param("kubepods.slice:crio:abc", "kubepods.slice/crio-abc.scope", id="systemd under CRI-O"),
        pytest.param(":docker:abc", "system.slice/docker-abc.scope", id="no slice"),
        pytest.param("-.slice:crio:abc", "crio-abc.scope", id="the root slice"),
        pytest.param("a.slice::abc", "a.slice/abc.scope", id="no prefix"),
        pytest.param("a.slice:crio:a-b.slice", "a.slice/a-b.slice", id="the unit is a slice"),
    ],
)
def test_locate(path, directory):
    assert "/".join(locate(path)) == directory


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        pytest.param("", "no cgroup path", id="empty"),
        pytest.param("///", "no cgroup path", id="the root itself"),
        pytest.param("/kubepods/../../etc", "does not stay below", id="dots"),
        pytest.param("/.", "does not stay below", id="one dot"),
        pytest.param("/a\0b", "does not stay below", id="NUL"),
        pytest.param("a.slice:crio:../../x", "does not stay below", id="dots in the unit"),
        pytest.param("../a.slice:crio:x", "does not stay below", id="dots in the slice"),
        pytest.param("a--b.slice:crio:x", "not the name of a systemd slice", id="empty level"),
        pytest.param("kubepods:crio:x", "not the name of a systemd slice", id="no suffix"),
        pytest.param("a-" * 3000 + "a.slice:crio:x", "longer than 4096", id="too long"),
    ],
)
def test_a_bad_path_is_refused(path, cause):
    with pytest.raises(PathError, match=cause):
        locate(path)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(["/", "..", ".", ":", "-", "a", ".slice", "\0"]), max_size=12).map("".join))
def test_no_path_leaves_the_root(path):
    try:
        parts = locate(path)
    except PathError:
        return
    assert parts
    assert all(name not in ("", ".", "..") and "/" not in name for name in parts)
