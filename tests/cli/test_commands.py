"""Each command, as a user runs it."""

import csv
import io
import json
import os
import pty
import re
import shlex
import signal
from xml.etree import ElementTree

import pytest
from conftest import ROOT, declaring, findings, keys_of, survivors, wait_for_bytes

sanitize = pytest.mark.sanitize
COMMANDS = ["fuzz", "check", "bench", "verify", "report", "compare", "merge", "list", "demo"]
CHECK = ["check", "-k", "cpu_flash"]
SMALL = ["b=1..2", "hq=1..4", "nq=1..16", "nk=1..300", "d=8..64"]
FUZZ = ["fuzz", "-k", "cpu_flash", *SMALL]
FAULTY = "planted/tail_unmasked"  # wrong unless nk is a multiple of 64


@pytest.fixture
def results(run, trials):
    """Runs a command into a new folder, expects its status, and returns its trials."""
    count = 0

    def run_for_trials(*args, status=0, **options):
        nonlocal count
        count += 1
        done = run(*args, "-o", f"run{count}", **options)
        assert done.returncode == status, done.stdout + done.stderr
        return trials(f"run{count}")

    return run_for_trials


def column(trials, *keys):
    return [" ".join(keys_of(trial).get(key, "-") for key in keys) for trial in trials]


def cases(trials):
    return [trial["case"] for trial in trials]


@sanitize
def test_list_names_the_built_in_kernels_and_shows_declarations(run, plugins):
    names = [line.split()[0] for line in run("list").stdout.splitlines()]
    assert {"cpu_flash", "sound/forward", "sound/forward/16", FAULTY} <= set(names)
    shown = run("list", "-k", plugins / "faulty.so").stdout
    assert re.search(r"features +gqa causal\n +domain +d=1\.\.256\n", shown)


@sanitize
def test_check_prints_a_verdict_and_fills_a_new_folder(run, tmp_path):
    done = run(*CHECK, "nq", "=", "3", "nk=5,", "7")
    assert (done.returncode, done.stderr) == (0, "")
    assert "no fault found" in done.stdout and "b=2 hq=1 nq=3 nk=5,7" in done.stdout
    page = tmp_path / done.stdout.rpartition("report: ")[2].strip()
    assert page.parents[1].name == "attnfuzz-runs"
    assert sorted(os.listdir(page.parent)) == ["junit.xml", "report.html", "results.jsonl"]


@sanitize
def test_check_takes_words_files_and_folders_and_runs_each_case_once(results, tmp_path):
    (tmp_path / "cases" / "more").mkdir(parents=True)
    files = {"nq=2.case": 2, "cases/b.case": 4, "cases/a.case": 3, "cases/more/c.case": 5}
    for name, nq in (files | {"cases/notes.txt": 9}).items():
        (tmp_path / name).write_text(f"nq={nq}")
    ran = results(*CHECK, "-k", "cpu_*sh", "nq=1", "nq=2.case", "cases", "nq=5|6")
    assert column(ran, "nq") == ["1", "2", "3", "4", "5", "6"]


def test_check_with_no_cases_runs_the_shipped_corpus(results):
    assert cases(results(*CHECK)) == cases(results(*CHECK, ROOT / "corpus" / "quick"))


@sanitize
def test_only_what_the_user_left_open_is_fitted_to_a_narrow_kernel(results, plugins, tmp_path):
    def check(*args, status=0):
        narrow = declaring(domain="hq=8 hkv=2 d=128 nk=64..:64", formats="bf16")
        return results("check", "-k", plugins / "declared.so", *args, status=status, env=narrow)

    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "a.case").write_text("nq=3 nk=70 d=64 page=16")
    for given in "nq=3", "cases":
        assert column(check(given), "hq", "hkv", "nq", "nk", "d", "page") == ["8 2 3 64 128 -"]
    for given in ["nq=3", "d=64"], ["cases/a.case"]:
        [trial] = check(*given, status=2)
        assert (trial["verdict"], keys_of(trial)["d"]) == ("declined", "64")


def test_fitting_does_not_blow_a_case_up(results, plugins, tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "a.case").write_text("b=65536 nq=1 nk=2 d=8")
    long_rows = declaring(domain="d=128 nk=4096..")
    [trial] = results("check", "-k", plugins / "declared.so", "cases", env=long_rows)
    assert keys_of(trial)["nk"] == "4096"
    assert 16 <= int(keys_of(trial)["b"]) <= 256


@sanitize
@pytest.mark.parametrize(
    ("words", "keys", "expected"),
    [
        ("nq=2..9:3 nk=nq", "nq nk", ["2 2", "5 5", "8 8"]),
        ("nq=nk nk=1..2", "nq nk", ["1 1", "2 2"]),
        ("nq=1|4..5 d=8|16", "nq d", ["1 8", "1 16", "4 8", "4 16", "5 8", "5 16"]),
        ("nq=1 nk=3,4..5", "b nk", ["2 3,4", "2 3,5"]),
        ("nq=4 window=1..2,0", "window", ["1,0", "2,0"]),
        ("nq=1 scale=0.1..0.5:0.1", "scale", ["0.1", "0.2", "0.3", "0.4", "0.5"]),
        ("nq=1 scale=default|-2", "scale", ["-", "-2"]),
        ("nq=1 hq=2|4 hkv=hq dtype=f32|half", "hq dtype", ["2 f32", "2 f16", "4 f32", "4 f16"]),
    ],
)
def test_sweeps(results, words, keys, expected):
    assert column(results(*CHECK, *words.split()), *keys.split()) == expected


@sanitize
@pytest.mark.parametrize("source", ["run1", "run1/results.jsonl"])
def test_cases_from_gives_one_kernel_the_cases_of_another(results, source):
    first = results("fuzz", "-k", "sound/forward", *SMALL, "--runs", 20, "--seed", 1)
    assert cases(results(*CHECK, "--cases-from", source)) == list(dict.fromkeys(cases(first)))


@sanitize
def test_check_resumes_with_what_each_kernel_lacks_and_keeps_earlier_findings(run, trials):
    assert run("check", "-k", FAULTY, "nq=2", "nk=5", "-o", "run").returncode == 1
    again = run(*CHECK, "-k", FAULTY, "nq=2", "nk=5|64", "-o", "run", "--resume")
    assert again.returncode == 1
    assert [(trial["kernel"], keys_of(trial)["nk"]) for trial in trials("run")] == [
        (FAULTY, "5"),
        ("cpu_flash", "5"),
        ("cpu_flash", "64"),
        (FAULTY, "64"),
    ]


@sanitize
def test_mpfr_alone_gives_the_same_verdicts(results):
    command = ["check", "-k", FAULTY, "nq=3", "nk=63|64", "d=8"]
    tiered, alone = results(*command, status=1), results(*command, "--oracle", "mpfr", status=1)
    assert [trial["verdict"] for trial in alone] == ["fail", "pass"]
    assert [t["worst"] for t in alone] == pytest.approx([t["worst"] for t in tiered], rel=1e-3)
    assert "--oracle mpfr" in alone[0]["replay"]


@sanitize
def test_contract_overrides_the_declared_one_and_goes_into_the_replay(results):
    command = ["check", "-k", "sound/forward", "nq=16", "nk=8", "dtype=bf16"]
    assert results(*command)[0]["contract"].startswith("flash")
    [trial] = results(*command, "--contract", "f32 flush", status=1)
    assert trial["contract"] == "f32 flush" and "--contract 'f32 flush'" in trial["replay"]


@sanitize
def test_jobs_do_not_change_the_results_of_check(results):
    command = [*CHECK, "nq=1..7", "causal=0|1"]
    assert results(*command, "--jobs", 3) == results(*command)


@sanitize
def test_check_shrinks_only_if_asked(results):
    command = ["check", "-k", FAULTY, "hq=2", "nq=9", "nk=70"]
    assert column(results(*command, status=1), "hq", "nq", "nk") == ["2 9 70"]
    shrunk = results(*command, "--shrink", status=1)
    assert column(shrunk, "hq", "nq", "nk") == ["1 1 1", "2 9 70"]
    assert shrunk[0]["signature"] == shrunk[1]["signature"]


@sanitize
@pytest.mark.parametrize("mode", [[], ["--unguided"], ["--jobs", 2]], ids=str)
def test_a_seed_repeats_a_search(results, mode):
    def search(seed):
        return results(*FUZZ, "-k", FAULTY, "--runs", 120, "--seed", seed, *mode, status=1)

    def without_paths(trials):
        return [trial | {"replay": None} for trial in trials]

    first = search(1)
    assert without_paths(search(1)) == without_paths(first)
    assert cases(search(2)) != cases(first)


@sanitize
def test_the_printed_seed_repeats_a_search_that_had_none(run, results, trials):
    seed = re.search(r"seed (\d+)", run(*FUZZ, "--runs", 20, "-o", "first").stdout)[1]
    assert results(*FUZZ, "--runs", 20, "--seed", seed) == trials("first")


@sanitize
def test_fuzz_and_its_shrinking_keep_to_the_keys_typed(results):
    words = ["dtype=bf16", "hkv=1", "hq=2", "nq=3..9", "nk=32..320:32", "d=16|32"]
    ran = results("fuzz", "-k", FAULTY, *words, "--runs", 150, "--seed", 1, status=1)
    assert set(column(ran, "dtype", "hkv", "hq")) == {"bf16 1 2"}
    assert set(column(ran, "d")) == {"16", "32"}
    assert set(map(int, column(ran, "nq"))) <= set(range(3, 10))
    assert set(map(int, column(ran, "nk"))) <= set(range(32, 321, 32))


@sanitize
def test_stop_at_first_ends_only_that_kernel_s_search(results):
    ran = results(
        "fuzz", "-k", FAULTY, *FUZZ[1:], "--runs", 50, "--stop-at-first", "--seed=1", status=1
    )
    assert sum(trial["kernel"] == FAULTY and trial["verdict"] == "fail" for trial in ran) <= 2
    assert sum(trial["kernel"] == "cpu_flash" for trial in ran) == 50


@sanitize
def test_shards_differ_and_their_reports_add_up(run, results):
    shards = [results(*FUZZ, "--runs", 30, "--seed", 1, "--shard", f"{i}/2") for i in range(3)]
    assert len(set(cases(shards[0])) & set(cases(shards[1]))) <= 2
    assert shards[2] == shards[0]  # so shards can count from 0 or from 1
    [kernel, *_] = csv.DictReader(io.StringIO(run("report", "run1", "run2", "--format=csv").stdout))
    assert int(kernel["cases"]) + int(kernel["declined"]) == 60


@sanitize
def test_fuzz_resumes_up_to_runs_with_new_cases_from_the_run_s_own_seed(run, trials):
    for folder in "a", "b":
        run(*FUZZ, "--runs", 20, "--seed", 1, "-o", folder)
        for _ in range(2):
            assert run(*FUZZ, "--runs", 50, "-o", folder, "--resume").returncode == 0
    ran = cases(trials("a"))
    assert len(ran) == 50 and len(set(ran[:20]) & set(ran[20:])) <= 2
    assert trials("a") == trials("b")


@sanitize
def test_a_resumed_run_records_another_seed_or_profile(run, trials):
    sittings = [["--seed", 7], [], ["--seed", 9], ["--seed", 9], ["--arch", "volta"]]
    for number, options in enumerate(sittings, 1):
        done = run(*FUZZ, "--runs", 5 * number, *options, "--shard", "0/1", "-o", "run", "--resume")
        assert done.returncode == 0, done.stderr
    changes = {n: (t["seed"], t.get("arch")) for n, t in enumerate(trials("run")) if "format" in t}
    assert changes == {10: (9, None), 21: (9, "volta")}
    assert "seed 7\n" in done.stdout and "seed 9, arch=volta\n" in done.stdout
    merged = run("merge", "run", "-o", "all")
    assert merged.returncode == 0 and sum("verdict" in line for line in trials("all")) == 25


@sanitize
def test_a_corpus_grows_replays_and_is_minimised(run, results, tmp_path):
    def stored():
        return {path.name: path.read_text() for path in (tmp_path / "corpus").iterdir()}

    command = [*FUZZ, "--corpus", "corpus"]
    results(*command, "--runs", 60, "--seed", 1)
    first = stored()
    second_run = results(*command, "--runs", 900, "--seed", 2)
    grown = stored()
    assert 0 < len(first) < len(grown) and first.items() <= grown.items()
    assert set(cases(second_run[: len(first)])) == {t.splitlines()[1] for t in first.values()}
    assert len(results(*CHECK, "corpus")) == len(grown)

    for name in "mine.case", "same.case":  # not the fuzzer's, so not its to remove
        (tmp_path / "corpus" / name).write_text("nq=1 nk=1 d=8")
    done = run(*command, "--minimise")
    kept = stored()
    assert done.returncode == 0 and {"mine.case", "same.case"} <= kept.keys()
    assert len(kept) < len(grown) + 2
    assert f"removed {len(grown) + 2 - len(kept)} of {len(grown) + 2} cases" in done.stderr
    assert "removed 0 of" in run(*command, "--minimise").stderr


@sanitize
def test_minimising_keeps_all_coverage_and_what_is_outside_the_domain(run, tmp_path):
    def coverage():
        """That of the whole corpus, as --minimise states it."""
        return re.search(r"coverage (\d+)", run(*FUZZ, "--corpus", "c", "--minimise").stderr)[1]

    run("fuzz", "-k", "cpu_flash", "nq=17", "nk=1..9", "--corpus", "c", "--runs", 30, "--seed", 1)
    outside = set((tmp_path / "c").iterdir())
    run(*FUZZ, "--corpus", "c", "--runs", 200, "--seed", 1)
    before = set((tmp_path / "c").iterdir())
    assert coverage() == coverage()
    assert outside <= set((tmp_path / "c").iterdir()) < before


@sanitize
def test_bench_times_a_right_case_and_not_a_wrong_one(run, trials):
    done = run("bench", "-k", FAULTY, "nq=8", "nk=64|65", "-o", "run")
    assert done.returncode == 1 and "fails elsewhere" in done.stdout
    right, wrong = trials("run")
    timing = right["timing"]
    assert timing["samples"] >= 5 and timing["noise"] >= 0 and "timing" not in wrong
    flops, moved = 4 * 8 * 64 * 64, 2 * (8 + 64) * 64 * 2
    assert timing["tflops"] * timing["median_us"] * 1e6 == pytest.approx(flops, rel=1e-2)
    assert timing["tbps"] * timing["median_us"] * 1e6 == pytest.approx(moved, rel=1e-2)


@sanitize
def test_report_gives_again_what_the_run_gave(run, tmp_path):
    first = run("check", "-k", FAULTY, "nq=2", "nk=63|64", "-o", "run")
    assert first.stdout == run("report", "run").stdout + "\nreport: run/report.html\n"
    for form, name in ("html", "report.html"), ("junit", "junit.xml"):
        again = run("report", "run/results.jsonl", "--format", form)
        assert (again.returncode, again.stdout) == (0, (tmp_path / "run" / name).read_text())
    assert len(ElementTree.parse(tmp_path / "run" / "junit.xml").findall(".//failure")) == 1
    assert "FAIL" in run("report", "run", "--format", "md").stdout


@sanitize
def test_the_reports_are_saved_if_nobody_reads_standard_output(start, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    start(*CHECK, "nq=1", "-o", "run", stdout=writer).wait()
    os.close(writer)
    assert (tmp_path / "run" / "report.html").exists()


def test_demo_finds_its_one_planted_fault_and_times_the_rest(run, trials):
    done = run("demo", "--time", 2, "--seed", 1, "-o", "run")
    assert done.returncode == 0 and "report: run/report.html" in done.stdout
    (faulty,) = (trial["kernel"] for trial in findings(trials("run")))
    assert faulty in (FAULTY, "planted/cuda_tail_unmasked")
    sound = {trial["kernel"] for trial in trials("run")} - {faulty}
    assert sound == {trial["kernel"] for trial in trials("run") if "timing" in trial}


@sanitize
@pytest.mark.parametrize(
    ("command", "line"),
    [([*FUZZ, "--runs", 20], r"cpu_flash: \d+ cases"), ([*CHECK, "nq=1..3"], r"case \d of 3")],
    ids=["fuzz", "check"],
)
def test_progress_shows_on_a_terminal_only_and_is_wiped(run, start, command, line):
    assert run(*command).stderr == ""
    ours, theirs = pty.openpty()
    process = start(*command, stderr=theirs)
    assert "\r" not in process.communicate()[0]
    os.write(theirs, b"$")
    shown = ""
    while not shown.endswith("$"):
        shown += os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(line, shown) and "\n" not in shown and shown.endswith("\r\033[K$")


@sanitize
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda s: s.name)
@pytest.mark.parametrize(
    ("command", "status"),
    [
        ([*FUZZ, "--jobs", 2], 0),
        ([*FUZZ, "-k", "sound/forward"], 2),  # which never had its turn
        ([*CHECK, "nq=1..30", "nk=1..300"], 2),
    ],
    ids=["fuzz", "two", "check"],
)
def test_an_interrupt_ends_in_good_order(start, trials, tmp_path, number, command, status):
    process = start(*command, "-o", "run")
    wait_for_bytes(tmp_path / "run" / "results.jsonl", 5000, process)
    os.killpg(process.pid, number)
    output, errors = process.communicate()
    assert process.returncode == status and ("interrupted" in errors) == bool(status)
    assert "no fault found" in output and (tmp_path / "run" / "report.html").exists()
    assert all(trial["verdict"] != "fail" for trial in trials("run"))
    assert not survivors(process)


@sanitize
def test_usage_and_version(run, tmp_path):
    assert (run().returncode, run().stderr) == (2, run("--help").stdout)
    assert all(f"\n  {command} " in run("-h").stdout for command in COMMANDS)
    run(*CHECK, "nq=1", "-o", "run")
    header = json.loads((tmp_path / "run" / "results.jsonl").read_text().splitlines()[0])
    assert run("--version").stdout == f"attnfuzz {header['version']}, MPFR {header['mpfr']}\n"


@sanitize
@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_terminal_and_the_manual_has_each_option(run, command):
    text = run(command, "--help").stdout
    assert text.startswith(f"usage: attnfuzz {command} ") and text == run("help", command).stdout
    assert max(map(len, text.splitlines())) <= 80
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in re.findall(r"--[a-z-]+", text) if name not in manual] == []


@sanitize
@pytest.mark.parametrize("command", ["help", *COMMANDS, "docs"])
def test_examples_parse(run, refused, command):
    manual = (ROOT / "docs" / "commands.md").read_text()
    text = {"docs": manual, "help": run("help").stdout}.get(command) or run("help", command).stdout
    examples = re.findall(r"^ +attnfuzz ([^\[>\n]*)(?:>.*)?$", text, re.MULTILINE)
    assert examples
    for example in examples:
        name, *words = shlex.split(example, comments=True)
        assert run(name, *words, "--help").returncode == 0, example
        keys = [word for word in words if "=" in word]
        if keys and name in ("check", "bench", "fuzz"):  # the last thing that is checked
            line = refused(name, "-k", "cpu_flash", *keys, "--resume")
            assert "--resume needs" in line, example
