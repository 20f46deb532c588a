"""What release 0.1.0 wrote, or was given, keeps working. tests/formats has the samples."""

import collections
import csv
import hashlib
import io
import json
import shutil
import struct
import subprocess

import pytest
from conftest import ROOT, replay

pytestmark = pytest.mark.sanitize
SAMPLES = ROOT / "tests" / "formats" / "0.1.0"
KERNEL = ["-k", "./plugin.so"]


def hashes_of_tensors(path):
    raw = path.read_bytes()
    (size,) = struct.unpack_from("<Q", raw)
    header, data = json.loads(raw[8 : 8 + size]), raw[8 + size :]
    return {
        name: hashlib.sha256(data[slice(*header[name]["data_offsets"])]).hexdigest()[:16]
        for name in header.keys() & {"q", "k", "v", "mask", "bias", "sinks"}
    }


@pytest.fixture
def samples(cc, tmp_path):
    """A copy of them to work in, with the plugin built against that release's own headers."""
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    command = "cc -O2 -shared -fPIC -I include -DTAIL_UNMASKED plugin.c -o plugin.so -lm"
    subprocess.run(command.split(), cwd=tmp_path, check=True)


@pytest.fixture
def trials(trials):
    return lambda folder: [trial for trial in trials(folder) if "fixed" not in trial]


def rows(run, folder, kind):
    table = csv.DictReader(io.StringIO(run("report", folder, "--format=csv").stdout))
    return [row for row in table if row["row"] == kind]


def verdicts(trials):
    return [(trial["case"], trial["verdict"]) for trial in trials]


@pytest.mark.parametrize("case, hashes", json.loads((SAMPLES / "tensors.json").read_text()).items())
def test_a_case_keeps_its_text_and_its_tensors(run, trials, tmp_path, case, hashes):
    run("check", *case.split(), "--save-tensors", "case.safetensors", "-o", "run")
    assert hashes_of_tensors(tmp_path / "case.safetensors") == hashes
    run("check", "-k", "cpu_flash", *case.split(), "-o", "text")
    assert [trial["case"] for trial in trials("text")] == [case]


def test_the_plugin_s_source_builds_with_these_headers(run, cc, tmp_path):
    cc(tmp_path / "plugin.so", SAMPLES / "plugin.c")
    assert run("fuzz", *KERNEL, "--runs", 50, "--seed", 1, "--min-judged", 45).returncode == 0


def test_the_old_plugin_gets_the_verdicts_that_it_got(run, trials, samples):
    assert run("check", *KERNEL, "--cases-from", "fuzzed", "-o", "now").returncode == 1
    assert verdicts(trials("now")) == verdicts(trials("fuzzed"))
    assert run("compare", "fuzzed", "now").returncode == 0


def test_a_run_opens_whole(run, trials, samples):
    [kernel] = rows(run, "fuzzed", "kernel")
    assert int(kernel["cases"]) == len(trials("fuzzed")) == 31
    assert len(rows(run, "fuzzed", "finding")) == len(rows(run, "fuzzed", "known")) == 1
    times = [float(row["median_us"]) for row in rows(run, "timed", "timing")]
    stored = [trial["timing"]["median_us"] for trial in trials("timed")]
    assert times == pytest.approx(stored, rel=0.01) and len(times) == 2


def test_its_finding_replays(trials, samples, tmp_path):
    [command] = [trial["replay"] for trial in trials("fuzzed") if "replay" in trial]
    assert replay(command, tmp_path).returncode == 1


def test_a_run_is_resumed_and_merged(run, trials, samples):
    before = trials("fuzzed")
    options = ["--known", "known.txt", "--runs", 80, "--resume", "-o", "fuzzed"]
    assert run("fuzz", *KERNEL, *options).returncode == 1
    assert trials("fuzzed")[: len(before)] == before
    assert sum(not trial.get("shrunk") for trial in trials("fuzzed")) == 80
    assert run("merge", "fuzzed", "timed", "-o", "all").returncode == 1
    assert len(rows(run, "all", "finding")) == 1 and len(rows(run, "all", "timing")) == 2


def test_the_corpus_is_run_whole(run, trials, samples, tmp_path):
    stored = [path.read_text().splitlines()[1] for path in (tmp_path / "corpus").iterdir()]
    run("fuzz", *KERNEL, "--corpus", "corpus", "--runs", len(stored), "-o", "now")
    assert collections.Counter(t["case"] for t in trials("now")) == collections.Counter(stored)


def test_the_known_findings_cover_what_they_covered(run, trials, samples):
    run("check", *KERNEL, "--known", "known.txt", "--cases-from", "fuzzed", "-o", "now")
    now = [trial.get("known") for trial in trials("now")]
    assert now == [trial.get("known") for trial in trials("fuzzed")]
