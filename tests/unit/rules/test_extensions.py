import pytest

from agent.config.load import ConfigError
from agent.extensions import SCORER_GROUP, load_extensions
from tests.support.node import settings


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install_package(package, target, source=None):
        metadata = tmp_path / f"{package}-1.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[{SCORER_GROUP}]\nmine = {target}\n")
        if source:
            (tmp_path / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    return install_package


def load():
    return load_extensions(settings(profiles={"own": {"scorers": {"mine": 1}}}))


@pytest.mark.parametrize(
    ("target", "source", "cause"),
    [
        ("faulty:score", "raise SystemExit('no licence')", "cannot be loaded: SystemExit: no licence"),
        ("faulty:score", "1 / 0", "cannot be loaded: ZeroDivisionError"),
        ("math:pi", None, "is not a function"),
    ],
)
def test_a_broken_extension_is_a_configuration_error(install, target, source, cause):
    install("faulty", target, source)
    with pytest.raises(ConfigError, match=cause):
        load()


def test_a_name_that_stands_for_two_functions_is_a_configuration_error(install):
    install("one", "builtins:min")
    install("two", "builtins:max")
    with pytest.raises(ConfigError, match="more than one entry point: builtins:max, builtins:min"):
        load()


def test_two_packages_may_name_one_function(install):
    install("one", "builtins:min")
    install("two", "builtins:min")
    assert load().scorers == {"mine": min}
