"""Every #include of the product keeps to the table of layers in docs/architecture.md."""

import re

import pytest
from conftest import ROOT

TABLE = (ROOT / "docs" / "architecture.md").read_text()
ROWS = re.findall(r"^\| `(\w+)/\w*/?` \|.*\|(.*)\|$", TABLE, re.MULTILINE)
SOURCES = {
    folder: [p for p in (ROOT / folder).rglob("*") if p.suffix in (".c", ".h", ".cu", ".cuh")]
    for folder, _ in ROWS
}
LAYERS = {folder: uses for folder, uses in ROWS if SOURCES[folder] and folder != "tests"}


def layers_included_by(source):
    for name in re.findall(r'^\s*#\s*include\s*["<](.*)[">]', source.read_text(), re.MULTILINE):
        places = (folder / name for folder in (source.parent, ROOT, ROOT / "include"))
        found = next((place.resolve() for place in places if place.is_file()), None)
        if found:
            yield name, found.relative_to(ROOT).parts[0]


def test_the_table_has_every_layer():
    assert {"include", "core", "kernels", "oracle", "runner", "fuzz", "reports", "cli"} <= {*LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_no_include_runs_upward(layer):
    named = set(re.findall(r"\w+", LAYERS[layer]))
    allowed = {layer, "include", *(LAYERS if "all" in named else named)}
    assert [
        f"{source.relative_to(ROOT)} includes {name}"
        for source in SOURCES[layer]
        for name, other in layers_included_by(source)
        if other not in allowed
    ] == []
