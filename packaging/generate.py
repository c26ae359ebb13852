"""Write the chart's generated files and the plain manifest; with --check, fail if one is out of date."""

import argparse
import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

import dashboards
import yaml

HERE = Path(__file__).resolve().parent
HEADER = "# Rendered from the chart with its defaults by `make packaging`. See docs/install.md.\n"


def values_schema() -> str:
    schema = yaml.safe_load((HERE / "values.schema.yaml").read_text())
    config = json.loads((HERE.parent / "schemas/configuration.schema.json").read_text())
    del config["$schema"]
    definitions = config.pop("$defs")
    schema["properties"]["config"] = config
    return json.dumps(schema | {"$defs": definitions}, indent=1) + "\n"


def chart_metadata() -> str:
    """The version is stated only in pyproject.toml. The image's tag and the manifest follow the chart's."""
    version = tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]["version"]
    text = (HERE / "chart/Chart.yaml").read_text()
    return re.sub(r"(?m)^(version|appVersion): .*$", rf"\1: {version}", text)


def chart_alerts() -> str:
    """Helm reads no file outside the chart."""
    header = "# Copied from packaging/prometheus-alerts.yaml by `make packaging`. Edit that file.\n"
    return header + (HERE / "prometheus-alerts.yaml").read_text().partition("\n")[2]


def plain_manifest() -> str:
    command = ["helm", "template", "nearfar", str(HERE / "chart"), "--namespace=kube-system", "--no-hooks"]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return HEADER + "".join(
        f"{line}\n" for line in lines if line.strip() and not line.startswith("# Source:")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--schema-only", action="store_true", help="this needs no helm")
    arguments = parser.parse_args()
    outputs: dict[str, Callable[[], str]] = {"chart/values.schema.json": values_schema}
    if not arguments.schema_only:
        outputs["chart/Chart.yaml"] = chart_metadata
        outputs["chart/files/alerts.yaml"] = chart_alerts
        outputs["chart/files/dashboards/nearfar-fleet.json"] = dashboards.fleet
        outputs["chart/files/dashboards/nearfar-node.json"] = dashboards.node
        outputs["nearfar.yaml"] = plain_manifest
    for name, render in outputs.items():
        if not arguments.check:
            (HERE / name).write_text(render())
        elif (HERE / name).read_text() != render():
            sys.exit(f"packaging/{name} is out of date: run `make packaging`")


if __name__ == "__main__":
    main()
