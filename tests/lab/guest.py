"""A running guest, reached over ssh."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.lab import disks, qemu
from tests.lab.host import DEADLINE, LabError, eventually, free_port, run, tool

SSH_CONFIG = """\
Host lab
    HostName 127.0.0.1
    Port {port}
    User root
    IdentityFile "{state}/key"
    IdentitiesOnly yes
    UserKnownHostsFile "{state}/known_hosts"
    HostKeyAlias lab
    BatchMode yes
    LogLevel ERROR
    ControlMaster auto
    ControlPath "{state}/ssh.sock"
    ControlPersist yes
    StreamLocalBindUnlink yes
    # The cheapest under emulation.
    KexAlgorithms curve25519-sha256
    Ciphers chacha20-poly1305@openssh.com
"""


class Guest:
    """All that is known of a guest is in its state folder, so another process can take it up."""

    def __init__(self, state: Path):
        self.state = state.resolve()
        self.ssh = [tool("ssh"), "-F", str(self.state / "ssh_config"), "lab"]

    @property
    def running(self) -> bool:
        return qemu.running_pid(self.state) is not None

    def require_running(self) -> None:
        if not self.running:
            raise LabError(f"no lab is running in {self.state}: start one with `make lab-up`")

    def boot(self, containerd: Path | None = None, outlive: bool = False) -> None:
        """Return once containerd serves the lab's images. `containerd` is a folder of other binaries."""
        self.state.mkdir(mode=0o700, parents=True)
        try:
            port = self._prepare(containerd)
            qemu.start(self.state, disks.root_file_system(), port, outlive)
            eventually(self._is_listening, timeout=600)
            self.run("systemctl start containerd")
            self.import_image("/lab/busybox.tar")
        except BaseException:
            self.shut_down()
            raise

    def shut_down(self) -> None:
        # The shared ssh connection ends by itself when QEMU's socket closes.
        qemu.stop(self.state)
        shutil.rmtree(self.state)

    def run(self, script: str, stdin: bytes = b"", timeout: float = DEADLINE) -> str:
        """What a shell script prints. It stops at its first failure, which raises LabError."""
        return run(*self.ssh, f"set -e; {script}", stdin=stdin, timeout=timeout)

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        """Create or replace a file in one step, with its folders."""
        data = content.encode() if isinstance(content, str) else content
        place = f'file={shlex.quote(path)}; mkdir -p "${{file%/*}}"'
        self.run(f'{place}; cat > "$file~"; chmod {mode:o} "$file~"; mv "$file~" "$file"', data, timeout=600)

    def put(self, source: Path, path: str) -> None:
        self.write(path, source.read_bytes(), source.stat().st_mode & 0o777)

    def import_image(self, path: str) -> None:
        """Load an image archive that is in the guest already."""
        self.run(f"ctr -n k8s.io images import {shlex.quote(path)}", timeout=600)

    def install_checkout(self) -> None:
        self.run("rm -rf /opt/nearfar; mkdir /opt/nearfar; tar -xC /opt/nearfar", disks.checkout_archive())

    def socket(self, path: str) -> Path:
        """A Unix socket on the host that leads to this one in the guest."""
        near = self.state / Path(path).name
        self._forward("-L", f"{near}:{path}")
        return near

    def expose(self, port: int) -> None:
        """Let the guest reach this port of the host's loopback, at the same port of its own."""
        self._forward("-R", f"127.0.0.1:{port}:127.0.0.1:{port}")

    def reach(self, port: int) -> int:
        """A port of the host's loopback that leads to this port of the guest's."""
        near = free_port()
        self._forward("-L", f"127.0.0.1:{near}:127.0.0.1:{port}")
        return near

    def console(self) -> str:
        return (self.state / "console.log").read_text(errors="replace")

    def _forward(self, direction: str, ends: str) -> None:
        self.run("true")
        run(*self.ssh, "-O", "forward", direction, ends)

    def _prepare(self, containerd: Path | None) -> int:
        # One key, new for each run, is both the guest's and its user's.
        key = self.state / "key"
        run(tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key)
        (self.state / "known_hosts").write_text("lab " + key.with_suffix(".pub").read_text())
        disks.write_run_disk(self.state / "run.ext4", key, containerd)
        port = free_port()
        (self.state / "ssh_config").write_text(SSH_CONFIG.format(port=port, state=self.state))
        return port

    def _is_listening(self) -> None:
        if not self.running:
            raise LabError(f"the guest stopped while it booted:\n{self.console()}")
        assert "lab is listening" in self.console(), self.console()


@contextmanager
def guest_for_this_run() -> Iterator[Guest]:
    """The guest that NEARFAR_LAB_STATE names, or else a new one, with the checkout installed."""
    with ExitStack() as cleanup:
        if state := os.environ.get("NEARFAR_LAB_STATE"):
            guest = Guest(Path(state))
            guest.require_running()
        else:
            guest = Guest(Path(cleanup.enter_context(TemporaryDirectory(prefix="nearfar-lab-")), "guest"))
            binaries = os.environ.get("NEARFAR_LAB_CONTAINERD")
            guest.boot(Path(binaries) if binaries else None)
            cleanup.callback(guest.shut_down)
        guest.install_checkout()
        yield guest
