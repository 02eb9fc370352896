"""The table of places in docs/architecture.md, against the tree."""

import re

import pytest

from support import ROOT

PLACES = re.findall(r"^\| `(src/\w+|api|worker)` \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)


def test_every_place_is_listed():
    folders = {f"src/{path.name}" for path in (ROOT / "src").iterdir() if path.is_dir()}
    assert set(PLACES) == folders | {"api", "worker"}


@pytest.mark.parametrize("place", PLACES)
def test_a_place_includes_none_above_it(place):
    above = {name.removeprefix("src/") for name in PLACES[: PLACES.index(place)]}
    sources = [path for path in (ROOT / place).rglob("*") if path.suffix in {".c", ".h", ".inc", ".cu"}]
    assert sources
    for path in sources:
        included = set(re.findall(r'^#include "(?:src/)?(\w+)/', path.read_text(), re.MULTILINE))
        assert not included & above, path
