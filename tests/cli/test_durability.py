"""A run that is killed, or whose disk fills, leaves all that it had finished readable."""

import json
import random
import resource
from xml.etree import ElementTree

import pytest
from conftest import keys_of, survivors, wait_for_bytes, wait_until

pytestmark = pytest.mark.sanitize
SMALL = ["b=1..2", "hq=1..2", "nq=1..8", "nk=1..200", "d=8..32"]
FAULTY = ["-k", "planted/tail_unmasked", "-k", "planted/window_short"]
FUZZ = ["fuzz", *FAULTY, *SMALL, "--seed", 1, "--corpus", "corpus", "-o", "run"]


def finished_lines(folder):
    path = folder / "results.jsonl"
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def assert_readable(run, folder):
    records = [json.loads(line) for line in finished_lines(folder)]
    findings = set(folder.glob("findings/*.case"))
    assert {folder / record["finding"] for record in records if "finding" in record} <= findings
    for path in findings:
        assert run("check", *FAULTY, path).returncode == 1
    if records:
        assert run("report", folder).returncode == 0
    if (folder / "junit.xml").exists():
        ElementTree.parse(folder / "junit.xml")
    if (folder / "report.html").exists():
        assert (folder / "report.html").read_text().rstrip().endswith("</html>")


def assert_resumes(run, trials, folder, runs):
    # A failure that was still being shrunk is run again.
    before = [line for line in finished_lines(folder) if b"-unshrunk" not in line]
    assert run(*FUZZ, "--runs", runs, "--resume").returncode == 1
    assert finished_lines(folder)[: len(before)] == before
    for kernel in FAULTY[1::2]:
        assert sum(trial["kernel"] == kernel for trial in trials(folder)) >= runs


@pytest.mark.parametrize("seed", range(4))
def test_killed_again_and_again(run, start, trials, tmp_path, seed):
    folder = tmp_path / "run"
    moments = random.Random(seed)
    size = 0
    for scale in 300, 5000, 30000:
        size += moments.randrange(scale)
        process = start(*FUZZ, "--runs", 10**6, "--resume", "--jobs", 1 + seed % 2)
        wait_for_bytes(folder / "results.jsonl", size, process)
        process.kill()
        assert process.wait() == -9
        wait_until(lambda leader=process: not survivors(leader))
        assert_readable(run, folder)
    assert_resumes(run, trials, folder, len(finished_lines(folder)) + 100)


def test_a_worker_that_hangs_goes_with_its_supervisor_and_takes_its_children(start, plugins):
    process = start("fuzz", "-k", plugins / "habits.so:brooding", "causal=1", "--timeout", 1000)
    assert process.stderr.readline() == "about to hang\n"
    assert len(survivors(process)) == 4  # the supervisor, libFuzzer, the worker and its child
    process.kill()
    wait_until(lambda: not survivors(process))


@pytest.mark.parametrize("room", [40, 200, 1000, 4000, 20000])
def test_the_disk_fills(run, trials, tmp_path, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = run(*FUZZ, "--runs", 100, preexec_fn=limit)
    assert done.returncode == 2
    assert done.stderr.startswith("attnfuzz: cannot write ") and done.stderr.count("\n") == 1
    assert (tmp_path / "run" / "results.jsonl").read_bytes()[-1:] in (b"", b"\n")
    assert not list(tmp_path.rglob("*.partial"))
    assert_readable(run, tmp_path / "run")
    assert_resumes(run, trials, tmp_path / "run", 100)


def test_the_verdict_is_printed_when_the_page_does_not_fit(run):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    done = run("check", "-k", "cpu_flash", "nq=1", "-o", "run", preexec_fn=limit)
    assert done.returncode == 2 and "no fault found" in done.stdout
    assert done.stderr == "attnfuzz: cannot write run/report.html: File too large\n"


@pytest.mark.parametrize("command", ["list", "check -k cpu_flash nq=1"])
def test_output_that_does_not_fit_is_an_error(start, command):
    with open("/dev/full", "w") as full:
        process = start(*command.split(), stdout=full)
    assert process.communicate()[1].endswith(": No space left on device\n")
    assert process.returncode == 2


@pytest.mark.parametrize("cut", [1, 2, 100])
def test_a_line_that_was_cut_short_is_run_again(run, trials, tmp_path, cut):
    command = ["check", "-k", "cpu_flash", "nq=1..3", "-o", "run"]
    run(*command)
    path = tmp_path / "run" / "results.jsonl"
    path.write_bytes(path.read_bytes()[:-cut])
    assert run("report", "run").returncode == 0
    assert run(*command, "--resume").returncode == 0
    assert [keys_of(trial)["nq"] for trial in trials("run")] == ["1", "2", "3"]


def test_a_run_that_never_began_does_not_hold_its_folder(run, tmp_path):
    (tmp_path / "results.jsonl").touch()
    assert run("check", "-k", "cpu_flash", "nq=1", "-o", ".").returncode == 0


def test_a_run_that_is_killed_while_it_shrinks_keeps_the_failure(start, run, plugins, tmp_path):
    process = start(
        "fuzz", "-k", plugins / "habits.so:hang", "--seed", 1, "--timeout", 1, "-o", "run"
    )
    results = tmp_path / "run" / "results.jsonl"
    wait_until(lambda: results.exists() and "unshrunk" in results.read_text())
    process.kill()
    process.wait()
    assert "FAIL" in run("report", "run").stdout
    assert list((tmp_path / "run" / "findings").glob("*.case"))
