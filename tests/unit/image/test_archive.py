"""The archive that packaging/image/build.py writes. The lab runs the image itself."""

import hashlib
import io
import json
import re
import runpy
import tarfile
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

CHECKOUT = Path(__file__).parents[3]
CONTAINERFILE = (CHECKOUT / "packaging/Containerfile").read_text()
build = SimpleNamespace(**runpy.run_path(str(CHECKOUT / "packaging/image/build.py")))


def test_the_settings_are_the_containerfiles():
    settings = build.runtime_settings(CONTAINERFILE)
    assert (settings["Entrypoint"], settings["Cmd"]) == (["nearfar"], ["run"])
    assert "PATH=/usr/bin:/usr/sbin" in settings["Env"]
    assert settings["Labels"]["org.opencontainers.image.title"] == "nearfar"


def test_a_line_that_would_make_the_images_differ_stops_the_build():
    with pytest.raises(SystemExit, match="cannot follow: USER 1"):
        build.runtime_settings(CONTAINERFILE + "USER 1\n")


@pytest.mark.parametrize("name", ["nearfar:1", "team/nearfar:1", "r.test:5000/nearfar"])
def test_a_name_that_the_kubelet_would_not_find_is_refused(name, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["build.py", "image.tar", "--name", name])
    with pytest.raises(SystemExit):
        build._arguments()
    assert "needs a registry and a tag" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["localhost/nearfar:1", "r.test/team/nearfar:1.0", "r:5000/nearfar:1"])
def test_a_full_name_is_taken(name, monkeypatch):
    monkeypatch.setattr("sys.argv", ["build.py", "image.tar", "--name", name])
    assert build._arguments().name == name


def test_the_containerfile_copies_all_that_the_wheel_needs():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", CONTAINERFILE, re.MULTILINE)).split()
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {*packages, project["project"]["readme"], "requirements.lock"} <= set(copied)
    assert all((CHECKOUT / path).exists() for path in copied)


def test_the_index_leads_to_the_files(tmp_path):
    (tmp_path / "root/usr").mkdir(parents=True)
    (tmp_path / "root/usr/file").write_text("text")
    (tmp_path / "root/bin").symlink_to("usr")
    files = build.archive_files(build.layer_of(tmp_path / "root"), {"Cmd": ["run"]}, "r.test/n:1", "arm64")
    build.write_archive(files, tmp_path / "out/image.tar")

    with tarfile.open(tmp_path / "out/image.tar") as archive:

        def follow(descriptor):
            content = archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/")).read()
            assert descriptor["digest"] == "sha256:" + hashlib.sha256(content).hexdigest()
            assert descriptor["size"] == len(content)
            return content

        [listed] = json.load(archive.extractfile("index.json"))["manifests"]
        manifest = json.loads(follow(listed))
        config, layer = json.loads(follow(manifest["config"])), follow(manifest["layers"][0])

    assert listed["annotations"]["io.containerd.image.name"] == "r.test/n:1"
    assert (config["architecture"], config["config"]) == ("arm64", {"Cmd": ["run"]})
    assert config["rootfs"]["diff_ids"] == [manifest["layers"][0]["digest"]]
    with tarfile.open(fileobj=io.BytesIO(layer)) as unpacked:
        entries = [(entry.name, entry.linkname, entry.uid, entry.mtime) for entry in unpacked]
    assert entries == [("bin", "usr", 0, 0), ("usr", "", 0, 0), ("usr/file", "", 0, 0)]
