"""The known-findings file."""

import csv
import io
import shutil
from xml.etree import ElementTree

import pytest
from conftest import ROOT, findings, keys_of

pytestmark = pytest.mark.sanitize
KERNEL = "planted/tail_unmasked"  # wrong unless nk is a multiple of 64


@pytest.fixture
def knowing(run, tmp_path):
    def run_knowing(entries, *args, command="check", kernel=KERNEL):
        (tmp_path / "known.txt").write_bytes(entries.encode())
        return run(command, "-k", kernel, "--known", "known.txt", "-o", "run", *args)

    return run_knowing


def test_a_known_finding_is_reported_and_does_not_fail_the_run(knowing, trials, tmp_path):
    done = knowing(f"{KERNEL} nk=1..63 # the tail <is> not masked\n", "nq=2", "nk=5|64")
    assert done.returncode == 0
    assert "KNOWN" in done.stdout and "the tail <is> not masked" in done.stdout
    assert [(trial["verdict"], trial.get("known")) for trial in trials("run")] == [
        ("fail", "the tail <is> not masked"),
        ("pass", None),
    ]
    junit = ElementTree.parse(tmp_path / "run" / "junit.xml")
    assert (len(junit.findall(".//skipped")), len(junit.findall(".//failure"))) == (1, 0)


def test_a_failure_outside_the_pattern_fails_the_run(knowing, trials):
    assert knowing(f"{KERNEL} nk=1..63 # short", "nq=2", "nk=5|70").returncode == 1
    assert [trial.get("known") for trial in trials("run")] == ["short", None]


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        (KERNEL, 0),
        ("*", 0),
        ("planted", 0),
        ("planted/tail_* dtype=f16|bf16 nk=nq.. kind=limit|spread", 0),
        ("planted/tail", 1),
        ("cpu_flash", 1),
        ("mine.so", 1),
        ("* causal=1", 1),
        ("* kind=crash", 1),
    ],
)
def test_what_an_entry_covers(knowing, entry, status):
    assert knowing(f"{entry} # why", "nq=2", "nk=5").returncode == status


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ("tail_unmasked", 0),
        ("mine.so", 0),
        ("./mine.so:tail_unmasked", 0),
        ("new/mine.so", 0),
        ("./new/mine.so:tail_*", 0),
        ("old/mine.so", 1),
        ("other.so:tail_unmasked", 1),
        ("mine.so:other", 1),
    ],
)
def test_an_entry_names_a_plugin_as_k_does(knowing, plugins, tmp_path, entry, status):
    (tmp_path / "new").mkdir()
    shutil.copy(plugins / "faulty.so", tmp_path / "new" / "mine.so")
    assert knowing(f"{entry} # why", "nq=2", "nk=5", kernel="./new/mine.so").returncode == status


@pytest.mark.parametrize(("kernel", "status"), [("planted/scale_cached", 0), (KERNEL, 1)])
def test_a_known_sequence_covers_only_what_passes_alone(knowing, trials, kernel, status):
    done = knowing("* needs=sequence # a cached plan", "nq=2 nk=5 scale=1|2", kernel=kernel)
    assert done.returncode == status
    assert [t.get("known") for t in trials("run")] == [None, None if status else "a cached plan"]


def test_a_known_sequence_does_not_cover_a_race(knowing, trials, plugins):
    args = ["--runs", 200, "--seed", 1, "--stop-at-first"]
    kernel = plugins / "habits.so:flickering"
    done = knowing("* needs=sequence # a cached plan", *args, command="fuzz", kernel=kernel)
    assert done.returncode == 1 and "KNOWN" not in done.stdout
    assert [(t["kind"], t["needs"]) for t in findings(trials("run"))] == [("unstable", "causal")]


def test_a_known_crash_does_not_end_the_search(knowing, trials, plugins):
    args = ["--runs", 40, "--seed", 1, "--stop-at-first"]
    done = knowing(
        "crash causal=1 # why", *args, command="fuzz", kernel=plugins / "habits.so:crash"
    )
    assert done.returncode == 0
    assert len(trials("run")) == 40 and any("known" in trial for trial in trials("run"))


def test_a_new_finding_is_not_shrunk_into_a_known_one(knowing, trials):
    assert knowing("* nk=1..99 # short", "nq=2", "nk=333", "--shrink").returncode == 1
    [finding] = findings(trials("run"))
    assert 99 < int(keys_of(finding)["nk"]) < 333


def test_one_that_no_longer_fails_is_flagged_and_is_not_a_case(knowing, run):
    entries = "* nk=64 # mended\n* nk=65 # still there\n* nk=128 # not tried\n"
    done = knowing(entries, "nq=2", "nk=64|65")
    assert done.returncode == 0 and "FIXED" in done.stdout
    rows = list(csv.DictReader(io.StringIO(run("report", "run", "--format", "csv").stdout)))
    assert [row["name"] for row in rows if row["row"] == "fixed"] == ["mended"]
    [kernel] = [row for row in rows if row["row"] == "kernel"]
    assert (kernel["cases"], kernel["declined"]) == ("2", "0")


@pytest.mark.parametrize("keys", [(64, 65), (65, 64)])
def test_one_that_fails_in_another_sitting_is_not_flagged(knowing, keys):
    for nk in keys:
        done = knowing("* nk=64..65 # why", "nq=2", f"nk={nk}", "--resume")
    assert "KNOWN" in done.stdout and "FIXED" not in done.stdout


def test_the_flag_is_not_a_case_to_resume_from_or_to_repeat(knowing, run, trials):
    def cases(folder):
        return [trial["case"] for trial in trials(folder) if "fixed" not in trial]

    for runs in 5, 10:
        knowing(
            "* # mended", "--runs", runs, "--seed=1", "--resume", command="fuzz", kernel="cpu_flash"
        )
    assert len(cases("run")) == 10
    run("check", "-k", "cpu_flash", "--cases-from", "run", "-o", "again")
    assert set(cases("again")) == set(cases("run"))


def test_the_file_reads_the_same_however_it_was_typed(knowing, trials):
    entries = "\ufeff# Known\r\n\r\n  Planted/Tail_Unmasked\tNK = 1..63  DTYPE=half #  café #7 \r\n"
    assert knowing(entries, "nq=2", "nk=5").returncode == 0
    assert trials("run")[0]["known"] == "café #7"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("* nk=5", "needs a reason"),
        ("* nk=5 #  ", "needs a reason"),
        ("nk=5 # why", "starts with a kernel's name"),
        ("cpu_flash\u00a0 nk=5 # why", "has the byte 0xC2"),
        ("cpu_flash\u00a0nk=5 # why", "has the byte 0xC2"),
        ("* nkk=5 # why", "did you mean nk?"),
        ("* kind=crush # why", "did you mean crash?"),
        ("* nk=9..3 # why", "is empty"),
    ],
)
def test_a_bad_entry_is_refused_by_line(refused, tmp_path, entry, cause):
    (tmp_path / "known.txt").write_bytes(f"# Known\r\n* d=8 # fine\r\n{entry}\r\n".encode())
    line = refused("check", "-k", KERNEL, "nq=1", "--known", "known.txt")
    assert "known.txt, line 3: " in line and cause in line


def test_the_manual_s_example_reads(knowing):
    section = (ROOT / "docs" / "commands.md").read_text().partition("## Known findings")[2]
    example = section.partition("```text")[2].partition("```")[0]
    assert "mine.so:forward" in example
    assert knowing(example, "nq=2", "nk=64").returncode == 0


@pytest.mark.parametrize(
    ("fault", "case", "needs", "status"),
    [
        ("empty_row", "nq=3 nk=2 causal=1", "grad,empty_row", 0),
        ("causal_ignored", "nq=3 nk=3 causal=1", "grad,empty_row", 1),
        ("tail_unmasked", "nq=3 nk=5 values=abyss", "grad,large_scores", 0),
    ],
)
def test_an_entry_can_be_about_a_wrong_gradient(knowing, fault, case, needs, status):
    done = knowing(f"* needs={needs} # why", case, "grad=1", kernel=f"planted/bwd_{fault}")
    assert done.returncode == status and ("KNOWN" in done.stdout) == (status == 0)
