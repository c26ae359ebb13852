"""The agent in the guest, as a systemd service."""

import json
import re
import socket
from http.client import HTTPConnection, HTTPException

from tests.lab.guest import Guest
from tests.lab.host import DEADLINE, LabError, eventually

LOG = "/var/log/nearfar.log"
CGROUP = "/sys/fs/cgroup/system.slice/nearfar.service"
CONFIG = "/etc/nearfar/config.yaml"
# The longest wait that is allowed, since an emulated CPU can stall for more than the default.
BASE_SETTINGS = {"startWaitSeconds": 1.5}


class Agent:
    def __init__(self, guest: Guest):
        self.guest = guest
        self.socket = guest.socket("/run/nearfar/status.sock")
        self.settings: dict = {}
        self.revision = 0

    def start_afresh(self, **settings) -> None:
        """Start with the base settings and these, an empty log and no record of an earlier run."""
        self.stop()
        self.guest.run(f"rm -rf /run/nearfar {LOG}")
        self._write_settings(settings)
        self.start()

    def start(self) -> None:
        """Return once it has synchronized with the runtime."""
        self.guest.run("systemctl start nearfar")
        self.wait_until_ready()

    def stop(self) -> None:
        self.guest.run("systemctl stop nearfar")

    def kill(self) -> None:
        self.guest.run("systemctl kill --signal=KILL nearfar; systemctl stop nearfar")

    def configure(self, **settings) -> None:
        """Replace the configuration file, and return once the running agent has taken it up."""
        self._write_settings(settings)

        def reloaded():
            assert self.status()["zones"][0]["labels"].get("revision") == str(self.revision)

        eventually(reloaded)

    def _write_settings(self, settings: dict) -> None:
        # A label that no rule uses shows in the status which file is in force.
        self.settings, self.revision = settings, self.revision + 1
        mark = {"cpus": "0-15", "labels": {"revision": str(self.revision)}}
        self.guest.write(
            CONFIG, json.dumps(BASE_SETTINGS | settings | {"zones": [mark, *settings.get("zones", [])]})
        )

    def is_running(self) -> bool:
        # Asking systemd again and again would double the time of a start.
        return bool(self.guest.run(f"cat {CGROUP}/cgroup.procs || true"))

    def wait_until_ready(self) -> None:
        def ready():
            if not self.is_running():
                raise LabError(f"the agent has ended:\n{self.log()}")
            assert self.status()["agent"]["ready"]

        eventually(ready, interval=1)

    def status(self) -> dict:
        return self._request("GET", "/v1/status")

    def rebalance(self) -> list[dict]:
        """The moves that it made, once it has settled."""
        return self._request("POST", "/v1/rebalance")["moves"]

    def _request(self, method: str, path: str) -> dict:
        client = HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as client.sock:
            client.sock.settimeout(DEADLINE)
            client.sock.connect(str(self.socket))
            try:
                client.request(method, path)
                response = client.getresponse()
                assert response.status == 200, response.read()
                return json.load(response)
            except (ConnectionError, HTTPException) as error:
                raise AssertionError(f"the status socket does not answer: {error}") from None

    def entry(self, container_id: str) -> dict:
        entries = {entry["id"]: entry for entry in self.status()["containers"]}
        assert container_id in entries
        return entries[container_id]

    def log(self) -> str:
        return self.guest.run(f"cat {LOG}")

    def wait_for_log(self, text: str) -> None:
        def logged():
            assert text in self.log(), f"the agent has not logged {text!r}"

        eventually(logged)

    def clear_log(self) -> None:
        self.guest.run(f": > {LOG}")

    def errors(self) -> list[str]:
        return [
            line
            for line in self.log().splitlines()
            if re.search(r'"level": ?"(error|critical)"|Traceback', line)
        ]
