"""Plugins: the examples, broken ones, each part of the interface, and kernels that misbehave."""

import re
import shutil
import subprocess

import pytest
from conftest import ROOT, declaring, findings, keys_of, replay, survivors, wait_until

sanitize = pytest.mark.sanitize


def build_line(example, compiler):
    """The command in an example's opening comment."""
    text = (ROOT / "examples" / example).read_text()
    return re.search(rf"^ \* +({compiler} .*)$", text, re.MULTILINE)[1]


def printed_replay(output):
    return re.search(r"^  replay +(.*)$", output, re.MULTILINE)[1]


@pytest.fixture
def habit(run, trials, plugins):
    """Checks a kernel of plugins/habits.c. Returns the process, and the run's trials."""

    def check(name, *args, command="check"):
        done = run(command, "-k", f"{plugins}/habits.so:{name}", *args, "-o", "run")
        return done, trials("run")

    return check


@sanitize
@pytest.mark.usefixtures("cc")
def test_the_cpu_example_builds_as_its_comment_says_and_passes(run, trials, tmp_path):
    for folder in "examples", "include":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    subprocess.run(build_line("cpu_plugin.c", "cc"), shell=True, cwd=tmp_path, check=True)
    sweep = ["hq=4", "hkv=2", "nq=5", "nk=63..65", "dtype=f32|f16|bf16", "causal=0|1"]
    assert run("check", "-k", "example.so", *sweep, "--min-judged", 18).returncode == 0
    assert (
        run("fuzz", "-k", "./example.so", "--runs", 200, "--seed", 1, "-o", "run").returncode == 0
    )
    assert len(trials("run")) == 200


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_the_cuda_example_builds_as_its_comment_says(run, tmp_path):
    shutil.copytree(ROOT / "include", tmp_path / "attnfuzz" / "include")
    shutil.copy(ROOT / "examples" / "cuda_plugin.cu", tmp_path)
    subprocess.run(build_line("cuda_plugin.cu", "nvcc"), shell=True, cwd=tmp_path, check=True)
    done = run("list", "-k", "./mine.so")
    assert done.returncode == 0 and re.match(r"\./mine\.so:\S+ +cuda ", done.stdout)


@sanitize
@pytest.mark.parametrize(
    ("library", "folder"),
    [
        ("./faulty.so", "run"),
        ('it\'s a "dir"; $HOME [x]/my kernel.so', "a 'run' `here`"),
        ("12:30/libmine.so.1", "-run/"),
    ],
)
def test_the_example_s_fault_is_found_and_replays(run, trials, plugins, tmp_path, library, folder):
    (tmp_path / library).parent.mkdir(exist_ok=True)
    shutil.copy(plugins / "faulty.so", tmp_path / library)
    done = run("fuzz", "-k", library, "--runs", 100, "--seed", 1, "--corpus", "new", "-o", folder)
    assert done.returncode == 1
    [finding] = findings(trials(folder))
    assert int(keys_of(finding)["nk"]) % 64 != 0
    again = replay(printed_replay(done.stdout) + " -o again", tmp_path)
    assert again.returncode == 1, again.stderr
    assert [(trial["case"], trial["kind"]) for trial in trials("again")] == [
        (finding["case"], finding["kind"])
    ]


@sanitize
def test_files_that_are_not_plugins(refused, cc, tmp_path):
    (tmp_path / "text.so").write_text("not a library\n" * 10)
    assert "cannot load the plugin ./text.so: " in refused("fuzz", "-k", "text.so")
    (tmp_path / "other.c").write_text("int other(void) { return 1; }")
    cc(tmp_path / "other.so", tmp_path / "other.c")
    assert "does not export afz_plugin_kernel" in refused("fuzz", "-k", "other.so")
    cc(tmp_path / "unlinked.so", ROOT / "tests" / "cli" / "plugins" / "declared.c")
    assert "undefined symbol: example_kernel" in refused("fuzz", "-k", "unlinked.so")


@sanitize
@pytest.mark.parametrize(
    ("declarations", "cause"),
    [
        ({"later_version": 1}, "built for interface version 2, and this is version 1"),
        ({"more_bytes": -16}, "not sizeof(afz_kernel)"),
        ({"more_bytes": 1 << 20}, "not sizeof(afz_kernel)"),
        ({"more_bytes": 8, "later_field": 1}, "need a later version of attnfuzz"),
        ({"name": ""}, "needs a name"),
        ({"name": "my kernel"}, "needs a name"),
        ({"device": 2}, "unknown device"),
        ({"workspace_policy": 3}, "unknown workspace policy"),
        ({"alignment": 24}, "not a power of two"),
        ({"formats": ""}, "declares no formats"),
        ({"formats": "f16 bf17"}, "did you mean bf16?"),
        ({"features": "casual"}, "did you mean causal?"),
        ({"features": "gqa " * 200}, "pass 399 characters"),
        ({"domain": "dd=64"}, "unknown key 'dd'"),
        ({"domain": "d=128..64"}, "the range of d is empty"),
        ({"domain": "hq=3 hkv=2"}, "no case suits"),
        ({"conventions": "determinstic"}, "did you mean deterministic?"),
        ({"contract": "flsh"}, "did you mean flash?"),
        ({"fault": "no_launch"}, "has no launch function"),
        ({"fault": "empty"}, "lists no kernel"),
        ({"fault": "twice"}, "lists example twice"),
        ({"fault": "endless"}, "must end with NULL"),
        ({"fault": "endless_names"}, "more than 512 kernels"),
        ({"fault": "crash"}, "failed while it was loading: signal 11"),
        ({"fault": "exit"}, "failed while it was loading: a call of exit(0)"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_broken_plugin_is_refused(refused, plugins, declarations, cause):
    line = refused("fuzz", "-k", plugins / "declared.so", env=declaring(**declarations))
    assert "declared.so" in line and cause in line


@sanitize
def test_a_plugin_that_hangs_while_it_loads(refused, plugins):
    command = ["fuzz", "-k", plugins / "declared.so", "--compile-timeout", 0.1]
    assert "loading: no answer in 0.1 s" in refused(*command, env=declaring(fault="hang"))


@sanitize
def test_a_longer_struct_whose_new_fields_are_zero_runs(run, plugins):
    done = run("check", "-k", plugins / "declared.so", "nq=3", env=declaring(more_bytes=8))
    assert done.returncode == 0


@sanitize
def test_selectors(run, refused, plugins):
    def selected(selector):
        lines = run("list", "-k", f"{plugins}/habits.so{selector}").stdout.splitlines()
        return [line.split()[0].rpartition(":")[2] for line in lines if line[0] != " "]

    assert selected("")[:4] == ["tiled/short", "tiled/long", "chosen/short", "chosen/long"]
    assert "planned" in selected("")
    assert selected(":tiled") == ["tiled"]
    assert selected(":tiled/*") == ["tiled/short", "tiled/long"]
    assert selected(":zero_*") == ["zero_first", "zero_each"]
    assert "did you mean tiled/long?" in refused("list", "-k", f"{plugins}/habits.so:tiled/lung")


@sanitize
def test_each_variant_is_judged_apart_and_may_decline(habit):
    done, results = habit("tiled/*", "nq=1", "nk=64|65")
    assert done.returncode == 0
    assert [(t["kernel"].rpartition("/")[2], t["verdict"], t.get("detail")) for t in results] == [
        ("short", "pass", None),
        ("short", "declined", "too many keys for this tile"),
        ("long", "pass", None),
        ("long", "pass", None),
    ]


@sanitize
@pytest.mark.parametrize(
    ("name", "variants"), [("tiled", "short short long long"), ("chosen", "long short long short")]
)
def test_the_bare_name_runs_the_chosen_variant_or_the_first_that_accepts(habit, name, variants):
    done, _ = habit(name, "nq=1", "nk=63..66")
    assert done.returncode == 0
    expected = {f"nk={nk} ran on {variant}" for nk, variant in enumerate(variants.split(), 63)}
    assert set(done.stderr.splitlines()) == expected
    assert "ran on" not in done.stdout  # what a kernel prints is not a result


@sanitize
def test_choosing_no_variant_is_a_finding(habit):
    done, [trial] = habit("lost", "nq=1")
    assert done.returncode == 1
    assert (trial["kind"], trial["detail"]) == ("error", "choose returned 3, which is no variant")


@sanitize
@pytest.mark.parametrize("command", ["check", "bench"])
def test_each_launch_gets_its_plan_and_each_plan_is_released(habit, command):
    done, _ = habit("planned", "nq=2", command=command)
    assert done.returncode == 0
    assert done.stderr.count("prepared") == done.stderr.count("released") >= 2


@sanitize
@pytest.mark.parametrize(
    ("name", "found"),
    [("dirty", [0xFF, 0x7B]), ("zero_first", [0, 1]), ("zero_each", [0, 0])],
)
def test_a_workspace_holds_what_its_policy_says(habit, name, found):
    done, _ = habit(name, "nq=1|2")
    assert done.returncode == 0
    assert [int(byte) for byte in done.stderr.split()] == 2 * found


@sanitize
def test_a_workspace_that_is_cleared_for_each_launch_is_cleared_when_timed(habit):
    done, _ = habit("zero_each", "nq=8", "nk=200", command="bench")
    assert (done.returncode, set(done.stderr.split())) == (0, {"0"})


@sanitize
def test_a_workspace_larger_than_memory_is_declined(habit):
    _, results = habit("greedy", "nq=1", "causal=1|0")
    assert [trial["verdict"] for trial in results] == ["declined", "pass"]


@sanitize
@pytest.mark.parametrize(
    ("name", "kind", "detail"),
    [
        ("exit", "crash", "a call of exit(0)"),
        ("abort", "crash", "signal 6"),
        ("crash", "crash", "signal 11"),
        ("hang", "hang", "no answer in 1 s"),
        ("dithering", "hang", "no answer in 2 s"),
        ("refuse", "error", "launch returned 3"),
        ("planned", "error", "prepare returned 7"),
        ("dirty", "overwrite", "outside workspace"),
    ],
)
def test_a_kernel_that_misbehaves_is_a_finding_and_the_run_goes_on(habit, name, kind, detail):
    done, (bad, good) = habit(name, "nq=2", "causal=1|0", "--timeout", 1, "--compile-timeout", 2)
    assert done.returncode == 1
    assert (bad["kind"], good["verdict"]) == (kind, "pass")
    assert detail in bad["detail"]
    assert "--timeout 1 --compile-timeout 2" in printed_replay(done.stdout)


@sanitize
def test_what_a_kernel_prints_before_it_crashes_is_not_lost(habit):
    done, _ = habit("crash", "nq=2", "causal=1")
    assert done.stderr == "about to crash\n"


@sanitize
def test_a_kernel_s_own_child_neither_hides_a_crash_nor_stays(start, trials, plugins):
    process = start("check", "-k", f"{plugins}/habits.so:orphan", "nq=2", "causal=1", "-o", "run")
    assert process.wait() == 1
    assert [trial["kind"] for trial in trials("run")] == ["crash"]
    wait_until(lambda: not survivors(process))


@sanitize
@pytest.mark.parametrize("name", ["exit", "crash"])
def test_fuzzing_goes_on_past_crashes(habit, tmp_path, name):
    done, results = habit(name, "--runs", 100, "--seed", 1, command="fuzz")
    assert done.returncode == 1
    [finding] = findings(results)
    assert finding["kind"] == "crash" and "causal" in finding["needs"]
    assert sum(trial["verdict"] == "pass" for trial in results) > 50
    assert replay(finding["replay"], tmp_path).returncode == 1


@sanitize
@pytest.mark.parametrize("jobs", [1, 3])
def test_the_calls_of_a_file_meet_in_one_process_whatever_the_jobs(habit, tmp_path, jobs):
    (tmp_path / "two.case").write_text("nq=3 causal=1\nthen\nnq=4")
    _, results = habit("resentful", "nq=1|2", "two.case", "--jobs", jobs)
    verdicts = {keys_of(trial)["nq"]: trial["verdict"] for trial in results}
    assert verdicts == {"1": "pass", "2": "pass", "3": "pass", "4": "fail"}


@sanitize
def test_a_fault_that_comes_by_chance_is_stored_with_repeats_and_replays(habit, tmp_path):
    done, results = habit(
        "flickering", "--runs", 500, "--seed", 1, "--stop-at-first", command="fuzz"
    )
    assert done.returncode == 1
    [finding] = findings(results)
    assert (finding["kind"], finding["needs"]) == ("unstable", "causal")
    assert int(keys_of(finding)["repeats"]) >= 12
    assert replay(finding["replay"], tmp_path).returncode == 1


def test_what_is_timed_is_what_is_judged(habit):
    done, results = habit("tiring", "nq=2", "nk=3", command="bench")
    assert done.returncode == 1
    assert "timing" not in results[0]


@sanitize
def test_a_kernels_rounding_mode_does_not_reach_the_oracle(habit, run, trials, plugins):
    cases = "nq=8 nk=50 seed=1..3"
    assert (
        run("check", "-k", f"{plugins}/habits.so:tiled/long", cases, "-o", "plain").returncode == 0
    )
    done, results = habit("rounding", cases)
    assert done.returncode == 0
    assert [t["witness"] for t in results] == [t["witness"] for t in trials("plain")]


@sanitize
def test_rows_that_are_not_judged_may_be_left_unwritten(habit):
    done, [trial] = habit("sparing", "nq=8 nk=6 causal=1")
    assert (done.returncode, trial["verdict"]) == (0, "pass")


def test_a_known_hang_is_met_once(habit, tmp_path):
    (tmp_path / "known").write_text("hang causal=1 # waits for ever")
    options = ["--runs", 200, "--seed", 1, "--timeout", 1, "--known", "known"]
    done, results = habit("hang", *options, command="fuzz")
    assert done.returncode == 0
    assert [trial["kind"] for trial in results if "kind" in trial] == ["hang"]
