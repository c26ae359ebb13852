import base64
import json
import re

import pytest

from agent.kube.access import Access, AccessError, find_access

IN_POD = {"NODE_NAME": "n1", "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"}


def kubeconfig(folder, cluster=None, user=None, **top):
    config = {
        "current-context": "b",
        "contexts": [
            {"name": "a", "context": {"cluster": "other"}},
            {"name": "b", "context": {"cluster": "c", "user": "u"}},
        ],
        "clusters": [{"name": "c", "cluster": {"server": "https://localhost:6443/", **(cluster or {})}}],
        "users": [{"name": "u", "user": user or {}}],
    }
    (folder / "config").write_text(json.dumps(config | top))
    return folder / "config"


@pytest.mark.parametrize(
    ("host", "server"),
    [
        pytest.param("127.0.0.1", "https://127.0.0.1:6443", id="IPv4"),
        pytest.param("::1", "https://[::1]:6443", id="IPv6"),
    ],
)
def test_a_pod_uses_its_service_account(tmp_path, host, server):
    (tmp_path / "token").touch()
    found = find_access(None, None, IN_POD | {"KUBERNETES_SERVICE_HOST": host}, tmp_path)
    assert found == Access(server, "n1", authority=tmp_path / "ca.crt", token=tmp_path / "token")


@pytest.mark.parametrize("missing", ["NODE_NAME", "KUBERNETES_SERVICE_HOST", "token"])
def test_no_cluster_is_assumed(tmp_path, missing):
    if missing != "token":
        (tmp_path / "token").touch()
    environ = {key: value for key, value in IN_POD.items() if key != missing}
    assert find_access(None, None, environ | {"KUBECONFIG": str(kubeconfig(tmp_path))}, tmp_path) is None


def test_a_kubeconfig_is_read_by_its_current_context(tmp_path):
    (tmp_path / "client.pem").touch()
    cluster = {"certificate-authority-data": base64.b64encode(b"CA").decode(), "tls-server-name": "api"}
    path = kubeconfig(tmp_path, cluster, {"token": "secret", "client-certificate": "client.pem"})
    found = find_access(path, "n2", IN_POD)
    assert found == Access(
        "https://localhost:6443", "n2", b"CA", "api", True, b"secret", tmp_path / "client.pem"
    )
    assert "secret" not in repr(found)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        pytest.param({"current-context": ""}, "there is no current-context", id="no context"),
        pytest.param({"current-context": "a"}, 'there is no cluster named "other"', id="no cluster"),
        pytest.param({"users": 3}, 'there is no user named "u"', id="users is no list"),
        pytest.param({"cluster": {"server": "localhost:6443"}}, "is not a URL like", id="no scheme"),
        pytest.param({"cluster": {"server": "https://localhost:port"}}, "Port could not", id="bad port"),
        pytest.param({"cluster": {"proxy-url": "x"}}, "proxy-url is not supported", id="proxy"),
        pytest.param({"user": {"exec": {"command": "x"}}}, "exec is not supported; use a token", id="plugin"),
        pytest.param({"user": {"client-key-data": "!"}}, "client-key-data is not base64", id="bad data"),
        pytest.param({"user": {"tokenFile": "gone"}}, "gone cannot be read", id="missing file"),
    ],
)
def test_a_bad_kubeconfig_is_named_with_its_cause(tmp_path, change, cause):
    path = kubeconfig(tmp_path, **change)
    with pytest.raises(AccessError, match=f"^{re.escape(str(path))}: .*{cause}"):
        find_access(path, "n1", {})


def test_a_syntax_error_does_not_quote_the_file(tmp_path):
    (tmp_path / "config").write_text("users:\n- token: secret: x\n")
    with pytest.raises(AccessError, match=r"config, line 2: not valid YAML$"):
        find_access(tmp_path / "config", "n1", {})


def test_a_kubeconfig_must_exist_and_needs_a_node(tmp_path):
    with pytest.raises(AccessError, match="gone: No such file"):
        find_access(tmp_path / "gone", "n1", {})
    with pytest.raises(AccessError, match="give --node-name or set NODE_NAME"):
        find_access(kubeconfig(tmp_path), None, {})
