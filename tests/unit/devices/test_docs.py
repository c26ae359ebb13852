import json
import re
from pathlib import Path

from click.testing import CliRunner

from agent.cli.main import nearfar

PAGE = (Path(__file__).parents[3] / "docs/devices.md").read_text(encoding="utf-8")


def test_the_example_lands_beside_its_nic():
    manifest = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    arguments, node = re.search(r"`nearfar (plan .*?)`, this lands on node (\d)", PAGE).groups()
    result = CliRunner().invoke(nearfar, [*arguments.split(), "--json", "-"], input=manifest)
    (container,) = json.loads(result.stdout)["containers"]
    assert (container["local_mems"], container["warnings"]) == (node, [])
