import pytest

from agent.rules.model import HintSource, PathFilter
from tests.support.sysfs import Tree, pci
from tests.unit.devices.support import SPEC, at_once, device, mount, places, query

POD = "/var/lib/kubelet/pods/1234"
MOUNT_TABLE = r"""
20 1 259:0 / / rw shared:1 - ext4 /dev/nvme0n1 rw
21 20 259:0 / /mnt/fast\040disk rw - ext4 /dev/nvme0n1 rw
22 21 259:2 / /mnt/fast\040disk rw shared:2 master:3 - xfs /dev/nvme1n1p1 rw
23 20 253:0 / /mnt/crypt rw - xfs /dev/mapper/crypt rw
24 20 0:51 /subvolume /mnt/btrfs rw - btrfs /dev/nvme1n1p1 rw
25 20 0:52 / /mnt/nfs rw - nfs4 server:/export rw
a line cut sh
"""
GPU0, GPU1 = device("/dev/nvidia0", "c", 195, 0), device("/dev/nvidia1", "c", 195, 1)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = Tree(tmp_path_factory.mktemp("files"), SPEC)
    near, far = f"{pci(5)}/block/nvme0n1", f"{pci(6)}/block/nvme1n1"
    tree.link("dev/block/259:0", near)
    partition = tree.member("block", f"{far}/nvme1n1p1", "block/259:2")
    tree.write(f"{partition}/partition", 1)
    crypt = tree.member("block", "devices/virtual/block/dm-0", "block/253:0")
    tree.link(f"{crypt}/slaves/nvme1n1p1", partition)
    raid = tree.member("block", "devices/virtual/block/md0", "block/9:0")
    tree.link(f"{raid}/slaves/dm-0", crypt)
    tree.link(f"{raid}/slaves/nvme0n1", near)
    tree.write(f"{tree.member('block', f'{raid}/md0p1', 'block/259:7')}/partition", 1)
    subsystem = "devices/virtual/nvme-subsystem/nvme-subsys5"
    tree.member("block", f"{subsystem}/nvme5n1", "block/259:9")
    tree.link(f"{subsystem}/nvme5", tree.member("nvme", f"{pci(6)}/nvme/nvme5"))
    tree.member("drm", f"{pci(4)}/drm/card0", "char/226:0")
    tree.member("drm", f"{pci(4)}/drm/renderD128", "char/226:128")
    tree.member("infiniband_verbs", f"{pci(2)}/infiniband_verbs/uverbs0", "char/231:192")
    tree.member("vfio", "devices/virtual/vfio/42", "char/241:0")
    tree.link("kernel/iommu_groups/42/devices/0000:01:00.0", pci(1))
    tree.member("misc", "devices/virtual/misc/fuse", "char/10:229")
    return tree


@pytest.fixture
def resolver(node, tree):
    node.tree = tree
    node.mount_table.write_text(MOUNT_TABLE)
    return node.start


@pytest.mark.parametrize(
    ("kind", "major", "minor", "cpus"),
    [
        pytest.param("b", 259, 0, "2-3", id="disk"),
        pytest.param("b", 259, 2, "6-7", id="partition"),
        pytest.param("b", 253, 0, "6-7", id="device-mapper"),
        pytest.param("b", 259, 7, "2-3,6-7", id="partition of a RAID over two nodes"),
        pytest.param("b", 259, 9, "6-7", id="NVMe multipath"),
        pytest.param("c", 195, 1, "2-3", id="NVIDIA"),
        pytest.param("c", 226, 128, "2-3", id="DRM"),
        pytest.param("c", 231, 192, "6-7", id="InfiniBand"),
        pytest.param("c", 241, 0, "4-5", id="VFIO group"),
        pytest.param("c", 195, 255, None, id="NVIDIA's control file"),
        pytest.param("c", 10, 229, None, id="no hardware"),
        pytest.param("b", 99, 99, None, id="unknown"),
    ],
)
async def test_a_device_file_leads_to_its_hardware(resolver, kind, major, minor, cpus):
    hints = await resolver().resolve(query(devices=[device("/dev/given", kind, major, minor)]))
    assert (places(hints), hints.warnings) == ([("/dev/given", cpus)] if cpus else [], ())


@pytest.mark.parametrize(
    ("source", "cpus"),
    [
        pytest.param("/srv/db", "2-3", id="system disk"),
        pytest.param("/mnt/fast disk/db", "6-7", id="the later of two mounts"),
        pytest.param("/mnt/cryptic", "2-3", id="a name that only begins alike"),
        pytest.param("/mnt/crypt/", "6-7", id="device-mapper"),
        pytest.param("/mnt/btrfs/db", "6-7", id="btrfs"),
        pytest.param("/dev/dri/card0", "2-3", id="a device file"),
        pytest.param("/mnt/nfs/db", None, id="network file system"),
    ],
)
async def test_a_mount_leads_to_its_disk(resolver, source, cpus):
    hints = await resolver().resolve(query(mounts=[mount(source)]))
    assert places(hints) == ([("/data", cpus)] if cpus else [])


async def test_an_ordinary_container_is_answered_without_suspending(resolver):
    mounts = [
        mount("proc", "/proc"),
        mount(f"{POD}/etc-hosts", "/etc/hosts"),
        mount("/var/lib/containerd/sandboxes/1/resolv.conf", "/etc/resolv.conf"),
        mount("/run/containerd/sandboxes/1/shm", "/dev/shm"),
        mount(f"{POD}/containers/main/1f", "/tmp/last-words"),
        mount(f"{POD}/volumes/kubernetes.io~projected/token", "/token"),
        mount(f"{POD}/volumes/kubernetes.io~configmap/settings", "/settings"),
        mount(f"{POD}/volumes/kubernetes.io~empty-dir/scratch", "/scratch"),
        mount("/srv/db", "/data", "rbind", "ro"),
    ]
    ordinary = query(mounts=mounts, devices=[device("/dev/null", "c", 1, 3)])
    assert places(at_once(resolver().resolve(ordinary))) == []


async def test_scratch_space_counts_when_hints_are_asked_for(resolver):
    scratch = mount(f"{POD}/volumes/kubernetes.io~empty-dir/scratch")
    assert places(await resolver().resolve(query(mounts=[scratch], requested=True))) == [("/data", "2-3")]


async def test_a_privileged_containers_device_files_say_nothing(resolver):
    everything = [
        GPU0,
        device("/dev/kmsg", "c", 1, 11),
        *(device(f"/dev/tty{n}", "c", 4, n) for n in range(30)),
    ]
    assert places(await resolver().resolve(query(devices=everything))) == []


async def test_one_piece_of_hardware_counts_once(resolver):
    files = [GPU0, GPU1, device("/dev/dri/card0", "c", 226, 0), device("/dev/nvme0n1", "b", 259, 0)]
    hints = await resolver().resolve(query(near=["0000:03:00.0"], devices=files, mounts=[mount("/srv")]))
    assert places(hints) == [("0000:03:00.0", "0-1"), ("/dev/nvidia1", "2-3"), ("/dev/nvme0n1", "2-3")]


@pytest.mark.parametrize(
    ("policy", "names"),
    [
        pytest.param({}, "/dev/nvidia0 /dev/nvidia1 /data", id="everything"),
        pytest.param({"sources": frozenset()}, "", id="no source"),
        pytest.param({"sources": {HintSource.MOUNTS}}, "/data", id="mounts only"),
        pytest.param({"deny": PathFilter(("/dev/nvidia",))}, "/data", id="prefix"),
        pytest.param({"deny": PathFilter(("/dev/nv*1", "/mnt/*"), globs=True)}, "/dev/nvidia0", id="globs"),
        pytest.param(
            {"deny": PathFilter(("/sys/devices/virtual",))}, "/dev/nvidia0 /dev/nvidia1", id="sysfs path"
        ),
        pytest.param({"deny": PathFilter(("/",)), "allow": PathFilter(("/data",))}, "/data", id="exception"),
        pytest.param({"allow": PathFilter(("/data",))}, "/dev/nvidia0 /dev/nvidia1 /data", id="allow alone"),
    ],
)
async def test_the_policy_chooses_among_hints(resolver, policy, names):
    hints = await resolver().resolve(query(devices=[GPU0, GPU1], mounts=[mount("/mnt/crypt")], **policy))
    assert [hint.name for hint in hints.devices] == names.split()


async def test_a_restarted_container_is_answered_from_the_cache(resolver):
    started = resolver()
    first = await started.resolve(query(mounts=[mount("/mnt/crypt")]))
    started.forget("app/main")
    assert at_once(started.resolve(query(mounts=[mount("/mnt/crypt")]))) == first
