"""Reads the manual: its pages in the order of the README's table, their examples and their links."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
_LISTED = re.findall(r"\]\((docs/[\w-]+\.md)\)", README.read_text().partition("## Manual")[2])
PAGES = [README, *(ROOT / name for name in _LISTED)]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"^[^\n]*<<END\n.*?^END$|^[^\n]+", re.DOTALL | re.MULTILINE)


def page(name):
    return ROOT / "docs" / f"{name}.md"


def blocks(language, *pages):
    found = (block for each in pages or PAGES for block in _BLOCK.findall(each.read_text()))
    return [text for named, text in found if named == language]


def prose(path):
    return _BLOCK.sub("", path.read_text())


def commands():
    """Returns each shell command once, in order, without its comment."""
    lines = (line for block in blocks("sh") for line in _COMMAND.findall(re.sub(r" *\\\n\s*", " ", block)))
    return [*dict.fromkeys(filter(None, (re.sub(r"(^| +)# .*", "", line) for line in lines)))]


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
