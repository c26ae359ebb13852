"""Writes the JSON Schemas into the folder above: `make schemas`."""

import json
from pathlib import Path

from schemas.source.annotations import annotations_schema
from schemas.source.configuration import configuration_schema
from schemas.source.rules import affinity_schema, placement_schema

FOLDER = Path(__file__).parents[1]


def schema_files() -> dict[str, str]:
    schemas = {
        "configuration": configuration_schema(),
        "annotations": annotations_schema(),
        "affinity": affinity_schema(),
        "placement": placement_schema(),
    }
    return {f"{name}.schema.json": json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}


if __name__ == "__main__":
    for name, text in schema_files().items():
        (FOLDER / name).write_text(text)
