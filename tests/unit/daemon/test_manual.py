"""docs/agent.md against the code."""

import re
from pathlib import Path

from agent.cli.run import command
from agent.daemon import record, release
from agent.daemon.reconcilers import placement_file
from agent.daemon.system import state_directory

PAGE = (Path(__file__).parents[3] / "docs/agent.md").read_text()


def test_every_option_is_listed_with_its_default():
    rows = dict(re.findall(r"^\| `(--[a-z-]+)` \| (.*?) \|", PAGE, re.MULTILINE))
    assert rows.keys() == {option.opts[0] for option in command.params}
    for option in command.params:
        if isinstance(option.default, str | Path):
            assert rows[option.opts[0]] == f"`{option.default}`"


def test_the_files_have_the_names_given():
    for name in (state_directory.LOCK, record.NAME, release.MARKER, f"{placement_file.FOLDER}/"):
        assert f"| `{name}` |" in PAGE
    assert f"$ cat {placement_file.MOUNT_POINT}/{placement_file.FILE}" in PAGE
