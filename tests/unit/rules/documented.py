"""The YAML that the manual's pages on annotations and configuration show."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[3]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def yaml_blocks(name):
    return re.findall(r"^```yaml\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def documented_annotations():
    return [
        yaml.safe_load(block)
        for name in ("annotations.md", "placement-rules.md")
        for block in yaml_blocks(name)
    ]
