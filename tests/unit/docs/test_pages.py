"""The manual's links, and the commands and messages that the operator's pages show."""

import re
import shlex
from pathlib import Path

import click
import pytest

from agent.cli.main import nearfar
from tests.unit.rules.documented import ROOT, page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPERATORS_PAGES = "\n".join(map(page, ("operating.md", "security.md", "migrating.md")))


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(path):
    headings = re.findall(r"^#+ (.*)$", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(source, link):
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(path))
    assert [link for link in links if not leads_somewhere(path, link)] == []


@pytest.mark.parametrize("line", sorted(set(re.findall(r"(?:-- |`)nearfar ([^`>\n]+)", OPERATORS_PAGES))))
def test_a_command_has_the_options_shown(line):
    name, *arguments = shlex.split(line)
    command = nearfar.get_command(click.Context(nearfar), name)
    known = {spelling for parameter in command.params for spelling in parameter.opts}
    assert {argument for argument in arguments if argument.startswith("-")} <= known


def test_the_symptoms_are_in_the_agents_own_words():
    symptoms = re.findall(r"^\| ([^|]*)\|", page("operating.md").partition("\n## When ")[2], re.MULTILINE)
    quotes = re.findall(r'"([^"]+)"', "".join(symptoms))
    files = [path for package in ("agent", "nri_proto") for path in Path(ROOT, package).rglob("*.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    assert quotes
    assert [quote for quote in quotes if quote not in source] == []
