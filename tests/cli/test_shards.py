"""Shards: trading cases, resuming, and `merge`."""

import os
import shutil
import signal
from xml.etree import ElementTree

import pytest
from conftest import findings, keys_of, replay, survivors, wait_for_bytes, wait_until
from made_runs import write_run

pytestmark = pytest.mark.sanitize
SMALL = ["b=1..2", "hq=1..2", "nq=1..8", "nk=1..200", "d=8..32"]
SOUND = ["fuzz", "-k", "cpu_flash", *SMALL, "--seed", 1]
FAULTY = ["fuzz", "-k", "planted/tail_unmasked", "-k", "planted/window_short", *SMALL, "--seed", 1]


@pytest.fixture
def shards(run):
    def search(command, *names, runs=10):
        folders = [f"shard {name.replace('/', ' of ')}" for name in names]
        for name, folder in zip(names, folders, strict=True):
            run(*command, "--runs", runs, "--shard", name, "-o", folder)
        return folders

    return search


@pytest.fixture
def made(tmp_path):
    """Writes a run of the given lines."""

    def write(name, *lines, **header):
        write_run(tmp_path / name, lines, command="fuzz", seed=ord(name[0]), **header)
        return name

    return write


def line(case="nq=1", verdict="pass", **fields):
    return {"kernel": "k", "case": case, "verdict": verdict, "worst": 0.5, **fields}


def finding(case, signature, needs, **fields):
    fields |= {"finding": "findings/gone.case", "kind": "limit", "worst": 100}
    return line(case, "fail", signature=signature, needs=needs, **fields)


def searched(trials):
    return [(trial["kernel"], trial["case"]) for trial in trials if not trial.get("shrunk")]


def test_merge_has_each_case_and_each_cause_once(run, trials, shards, tmp_path):
    folders = shards(FAULTY, "1/3", "2/3", "3/3", runs=100)
    parts = [trial for folder in folders for trial in trials(folder)]
    done = run("merge", *folders, "-o", "it's all")
    merged = trials("it's all")
    assert (done.returncode, done.stderr, len(findings(parts))) == (1, "", 6)
    assert searched(merged) == searched(parts) and len(searched(merged)) == 600
    assert [t for t in merged if t["verdict"] != "fail"] == [
        t for t in parts if t["verdict"] != "fail"
    ]
    assert done.stdout.count("\nFAIL ") == len(findings(merged)) == 2
    for folder in folders:
        shutil.rmtree(tmp_path / folder)
    assert [replay(f["replay"], tmp_path).returncode for f in findings(merged)] == [1, 1]


def test_three_faults_of_one_kernel_stay_three(run, trials, shards):
    command = ["fuzz", "-k", "planted/three_faults", "nq=1..8", "nk=1..200", "--seed", 1]
    run("merge", *shards(command, "0/2", "1/2", runs=150), "-o", "all")
    assert len(findings(trials("all"))) == 3


@pytest.mark.parametrize(
    "names, words",
    [
        (["0/3", "2/3"], "shard 1/3 is missing"),
        (["1/3", "2/3"], "shard 0/3 (or 3/3) is missing"),
        (["0/900", "2/900"], "shard 1/900 is missing; shards 3/900 to 899/900 are missing"),
    ],
)
def test_a_missing_shard_is_named(run, shards, tmp_path, names, words):
    done = run("merge", *shards(SOUND, *names), "-o", "all")
    assert (done.returncode, done.stderr) == (2, f"attnfuzz: {words}\n")
    assert words in (tmp_path / "all" / "report.html").read_text()
    junit = ElementTree.parse(tmp_path / "all" / "junit.xml").getroot()
    assert junit.get("errors") == "1" and words in junit.find(".//error").text


def test_a_late_shard_is_merged_in(run, trials, shards):
    run("merge", *shards(SOUND, "0/3", "2/3"), "-o", "early")
    done = run("merge", "early", *shards(SOUND, "1/3"), "-o", "all")
    assert done.returncode == 0 and "missing" not in done.stdout and len(trials("all")) == 30


def test_merge_refuses_what_it_cannot_count(run, refused, shards, tmp_path):
    first, second = shards(SOUND, "0/2", "1/2")
    shutil.copytree(tmp_path / second, tmp_path / "copy")
    run("merge", first, second, "-o", "all")
    assert "given twice" in refused("merge", first, second, "copy")
    assert "given twice" in refused("merge", "all", second)
    assert "shard (N/N is 0/N) is given twice" in refused("merge", first, *shards(SOUND, "2/2"))
    assert "cannot read nowhere" in refused("merge", first, "nowhere")
    assert "already holds a run" in refused("merge", first, "-o", second)
    assert "needs the folders" in refused("merge")


def test_faces_of_one_cause_are_grouped_under_the_simplest(run, trials, made):
    window = finding("nq=1 nk=9 window=1,0", "limit-window", "a window")
    odd = finding("nq=3 nk=99 window=1,0", "limit-window-oblong", "a window; nq != nk")
    capped = finding("softcap=1", "limit-softcap", "a soft cap", explanation="it is X; allowing")
    rivals = "it is Y (or, which no case told apart: it is X)"
    scaled = finding("hq=2 hkv=1", "limit-gqa", "shared heads", explanation=rivals)
    other = finding("sinks=1", "limit-sinks", "sinks", explanation="no explanation fits")
    run("merge", made("a", odd, capped), made("b", window, scaled, other), "-o", "all")
    signatures = [trial["signature"] for trial in trials("all")]
    assert signatures[0] == signatures[2] == "limit-window" and signatures[1] == signatures[3]
    assert len(set(signatures)) == len(findings(trials("all"))) == 3


def test_a_known_finding_is_fixed_only_if_no_run_met_it(run, made):
    fixed = [line(), line(verdict="declined", fixed="why")]
    met = line(verdict="fail", kind="limit", signature="known-1", known="why")
    assert "FIXED" in run("merge", made("a", *fixed), made("b", *fixed)).stdout
    assert "FIXED" not in run("merge", "a", made("c", met)).stdout


def test_merge_keeps_each_probe_and_machine(run, made):
    first = made("a", line(), gpu="One", probe="sums of 25 bits")
    second = made("b", line(), gpu="Two", probe="sums of 13 bits", probe_failed=True)
    assert run("merge", first, second, "-o", "all").returncode == 1
    for form in "text", "junit":
        assert run("report", "all", "--format", form).stdout == (
            run("report", first, second, "--format", form).stdout
        )


def without_seed(trial):
    return tuple((keys_of(trial) | {"seed": None}).items())


def test_a_shard_takes_up_cases_that_appear_while_it_runs(start, trials, tmp_path):
    process = start(*SOUND, "--time", 600, "--shard", "0/2", "--corpus", "corpus", "-o", "run")
    results = tmp_path / "run" / "results.jsonl"
    wait_for_bytes(results, 1000, process)
    (tmp_path / "late").write_text("hq=2 nq=7 nk=191 d=29 scale=0.4375")
    (tmp_path / "late").rename(tmp_path / "corpus" / "late.case")
    wait_until(lambda: "scale=0.4375" in results.read_text())
    process.terminate()
    assert process.wait() == 0


def test_shards_share_a_corpus_and_count_no_case_twice(run, trials, tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / "mine.case").write_text("nq=3 nk=5 d=8 seed=12345")
    for i in range(2):
        run(*SOUND, "--runs", 200, "--shard", f"{i}/2", "--corpus", "corpus", "-o", i)
    both = trials("0") + trials("1")
    assert len(set(searched(both))) == 400
    assert [keys_of(trial)["seed"] for trial in both].count("12345") == 1
    assert len({*map(without_seed, trials("0"))} & {*map(without_seed, trials("1"))}) > 20


@pytest.mark.parametrize("shard", [[], ["--shard", "1/2"]], ids=str)
def test_a_killed_search_resumes_to_its_count_with_no_case_twice(
    run, start, trials, tmp_path, shard
):
    command = [*FAULTY, *shard, "--runs", 300, "--corpus", "corpus", "--resume", "-o", "run"]
    for size in 1000, 40000, 80000:
        process = start(*command)
        wait_for_bytes(tmp_path / "run" / "results.jsonl", size, process)
        process.kill()
        process.wait()
    run("merge", "run", "-o", "early")
    assert ("shard 1/2 is unfinished" in run("merge", "early").stderr) == bool(shard)
    assert run(*command).returncode == 1
    assert len(searched(trials("run"))) == len(set(searched(trials("run")))) == 600
    assert len(findings(trials("run"))) == len(list(tmp_path.glob("run/findings/*.case"))) == 2
    assert "unfinished" not in run("merge", "run").stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda s: s.name)
def test_a_failure_that_was_being_shrunk_is_taken_up(run, start, trials, plugins, tmp_path, number):
    command = [
        "fuzz",
        "-k",
        plugins / "habits.so:hang",
        "--seed",
        1,
        "--stop-at-first",
        "-o",
        "run",
    ]
    process = start(*command, "--timeout", 1)
    results = tmp_path / "run" / "results.jsonl"
    wait_until(lambda: results.exists() and "unshrunk" in results.read_text())
    process.send_signal(number)
    process.wait()
    before = searched(trials("run"))
    process = start(*command, "--timeout", 600, "--resume")  # and is killed again, in the hang
    wait_until(lambda: len(survivors(process)) > 2)
    process.kill()
    process.wait()
    assert searched(trials("run")) == before
    files = {tmp_path / "run" / t["finding"] for t in findings(trials("run"))}
    assert files == set(tmp_path.glob("run/findings/*"))
    assert run(*command, "--timeout", 0.2, "--resume").returncode == 1
    assert searched(trials("run")) == before and "unshrunk" not in results.read_text()
    assert len(findings(trials("run"))) == len(list(tmp_path.glob("run/findings/*"))) == 1


def test_a_warning_to_all_of_a_job_s_processes_blames_no_kernel(start, trials, tmp_path):
    process = start("fuzz", "-k", "cpu_flash", "--seed", 1, "--time", 600, "-o", "run")
    results = tmp_path / "run" / "results.jsonl"
    for size in range(5000, 100000, 5000):
        wait_for_bytes(results, size, process)
        for pid in set(survivors(process)) - {process.pid}:
            os.kill(pid, signal.SIGTERM)
    process.terminate()
    assert process.wait() == 0


def test_a_shard_is_resumed_only_as_itself(refused, shards):
    [folder] = shards(SOUND, "1/2")
    assert "--shard 1/2" in refused(*SOUND, "--shard", "0/2", "--resume", "-o", folder)
