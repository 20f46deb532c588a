"""examples/github-actions.yml: its form, and its shell steps as a runner would run them."""

import os
import re
import shutil
import subprocess
import textwrap
from xml.etree import ElementTree

import pytest
from conftest import ROOT, SEARCH_PATH

WORKFLOW = ROOT / "examples" / "github-actions.yml"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="there is no actionlint")
def test_actionlint_finds_nothing():
    assert subprocess.run(["actionlint", WORKFLOW]).returncode == 0


def failing_steps(folder):
    """Runs the job in a fresh checkout that has the cache, with attnfuzz built already."""
    for left in "runs", "result", "tidied":
        shutil.rmtree(folder / left, ignore_errors=True)
    (folder / "summary.md").write_text("")
    environment = os.environ | {
        "PATH": SEARCH_PATH,
        "KERNEL": "./mine.so",
        "SECONDS_TO_FUZZ": "1",
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    failed = []
    for step in WORKFLOW.read_text().split("- name: ")[2:]:
        script = re.search(r"run: \|\n((?: {10}.*\n)+)", step)
        if not script or (failed and "!cancelled()" not in step):
            continue
        # One second on a busy machine may judge few cases.
        text = textwrap.dedent(script[1]).replace("--min-judged 100", "")
        if subprocess.run(["bash", "-ec", text], cwd=folder, env=environment).returncode:
            failed.append(step.partition("\n")[0])
    return failed


def test_the_job_passes_a_sound_kernel_and_fails_one_that_breaks(cc, tmp_path):
    (tmp_path / "third_party").mkdir()
    (tmp_path / "third_party" / "attnfuzz").symlink_to(ROOT)
    (tmp_path / "known.txt").touch()
    source = (ROOT / "examples" / "cpu_plugin.c").read_text()
    (tmp_path / "mine.c").write_text(source)
    assert failing_steps(tmp_path) == []
    assert "no fault found" in (tmp_path / "summary.md").read_text()
    (tmp_path / "mine.c").write_text(source.replace("(-INFINITY)", "0.0F"))
    assert failing_steps(tmp_path) == ["Replay the corpus", "Fuzz", "Compare with the baseline"]
    assert "REGRESSION" in (tmp_path / "summary.md").read_text()
    assert int(ElementTree.parse(tmp_path / "result" / "junit.xml").getroot().get("failures"))
