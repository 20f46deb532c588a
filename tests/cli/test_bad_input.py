"""Bad input gets one line that names the cause, and status 2, before anything is made."""

import resource
import shlex

import pytest
from conftest import declaring, wait_for_bytes

CHECK = ["check", "-k", "cpu_flash"]
FUZZ = ["fuzz", "-k", "cpu_flash", "--runs", 1]
TOO_LARGE = ["b=1", "hq=32", "hkv=32", "nq=12000000", "nk=12000000", "d=1024", "dtype=f16"]
sanitize = pytest.mark.sanitize


@sanitize
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("chek", "unknown command 'chek'; did you mean check?"),
        ("help fuz", "did you mean fuzz?"),
        ("-k cpu_flash fuzz", "a command comes before -k"),
        ("check --kernal cpu_flash", "unknown option 'kernal'; did you mean kernel?"),
        ("fuzz --minimize", "did you mean minimise?"),
        ("check -x", "unknown option -x"),
        ("check -k", "-k needs a value"),
        ("check --resume=yes", "--resume takes no value"),
        ("bench --jobs 2", "bench takes no --jobs"),
        ("check --known a --known b", "--known is given twice"),
        ("fuzz --runs 0", "--runs takes a whole number from 1"),
        ("fuzz --runs 2.5", "not '2.5'"),
        ("fuzz --time 5m", "not '5m'"),
        ("fuzz --time nan", "not 'nan'"),
        ("fuzz --seed -1", "from 0 to 9007199254740991"),
        ("fuzz --jobs 1000", "from 1 to 256"),
        ("fuzz --shard 5/3", "--shard takes I/N"),
        ("fuzz --shard 1", "--shard takes I/N"),
        ("fuzz seed=3", "--seed N repeats a run"),
        ("fuzz cases", "goes after --corpus"),
        ("fuzz -k cpu_flash --minimise", "--minimise takes one kernel, and --corpus"),
        ("fuzz -k cpu_flash --minimise --corpus new", "new holds no .case file"),
        ("fuzz -k cpu_flash --corpus /dev/null", "is not a folder"),
        ("fuzz --known absent.txt", "absent.txt: No such file"),
        ("check nq=1 --oracle mfpr", "did you mean mpfr?"),
        ("check nq=1 --arch hoper", "did you mean hopper?"),
        ("check nq=1 --contract 'flash scaledq'", "did you mean scaled_q?"),
        (f"check nq=1 --contract '{'flash':300}scaled_q'", "at most 239 characters"),
        ("check nq=1 --resume", "--resume needs the run's folder"),
        ("check nq=1 -o ''", "empty or too long"),
        ("check nq=1 -o /dev/null/run", "cannot make the folder /dev/null/run"),
        ("check nq=1..3 --save-tensors out.safetensors", "takes one case"),
        ("check absent.case", "'absent.case' is not key=value, a file or a folder"),
        ("check .", ". holds no .case file"),
        ("check --cases-from absent", "absent: No such file"),
        ("check nq=1..", "passes the limit of 100000 cases"),
        ("check nq=1..1000 nk=1..1000", "passes the limit of 100000 cases"),
        ("check nq=9..3", "the range of nq is empty"),
        ("check nq=1..9:0", "the step of nq"),
        ("report", "needs a run's folder"),
        ("report absent", "absent: No such file"),
        ("report . --format htlm", "did you mean html?"),
        ("list cpu_flash", "kernels after -k"),
        ("demo nq=1", "takes no cases"),
    ],
    ids=lambda text: text[:40],
)
def test_command_line(refused, line, cause):
    assert cause in refused(*shlex.split(line))


@sanitize
@pytest.mark.parametrize("command", [["list"], ["fuzz"], ["check", "nq=1"]], ids=lambda c: c[0])
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("cpu_flsh", "unknown kernel 'cpu_flsh'; did you mean cpu_flash?"),
        ("planted/tail_unmaksed", "did you mean planted/tail_unmasked?"),
        ("nothing/*", "unknown kernel 'nothing/*'"),
        ("two\nlines", "unknown kernel 'two?lines'"),
        ("absent.so", "cannot load the plugin ./absent.so"),
        ("./absent", "cannot load the plugin ./absent"),
        ("mine.cu", "mine.cu is source code"),
        ("x" * 5000, "longer than 1024 characters"),
    ],
    ids=lambda text: text[:24],
)
def test_kernel(refused, command, kernel, cause):
    assert cause in refused(*command, "-k", kernel)


@sanitize
@pytest.mark.parametrize("command", ["check", "bench", "fuzz", "file"])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nqq=3", "unknown key 'nqq'; did you mean nq?"),
        ("dtype=bf61", "unknown value of dtype 'bf61'"),
        ("nq=1 nq=2", "nq is given twice"),
        ("nq=1.5", "nq takes a whole number"),
        ("nq=-1", "nq=-1 is outside its limits"),
        ("d=0", "d=0 is outside its limits, 1 to 1024"),
        ("scale=inf", "scale takes a number"),
        ("hq=3 hkv=2", "hq=3 is not a multiple of hkv=2"),
        ("b=2 nk=1,2,3", "nk lists 3 lengths, but b=2"),
        ("nk=18446744073709551617", "outside its limits"),
        ("b=16777216 hq=16777216 nq=16777216", "overflows the limit of 2^40"),
        ("b=4096 nq=1 nk=1000000 d=1 packed=1", "overflow the limit of 2^30"),
        (" ".join(TOO_LARGE), "GiB of memory, and the host has"),
    ],
)
def test_case(refused, tmp_path, command, words, cause):
    (tmp_path / "bad.case").write_text(words)
    given = ["check", "bad.case"] if command == "file" else [command, *words.split()]
    assert cause in refused(*given, "-k", "cpu_flash")


@pytest.mark.parametrize("command", [CHECK, FUZZ], ids=["check", "fuzz"])
def test_a_case_larger_than_memory_is_refused_within_256_mib(refused, command):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))

    assert "GiB of memory, and the host has" in refused(*command, *TOO_LARGE, preexec_fn=limit)


@sanitize
def test_keys_that_a_kernel_does_not_take_leave_nothing_to_fuzz(refused, plugins):
    line = refused("fuzz", "-k", plugins / "faulty.so", "page=16")
    assert "no case suits both" in line and "page" in line


@sanitize
@pytest.mark.parametrize("command", ["check", "bench", "fuzz"])
def test_a_gpu_kernel_with_no_gpu(refused, plugins, command):
    hidden = declaring(device=1) | {"CUDA_VISIBLE_DEVICES": ""}
    line = refused(command, "-k", plugins / "declared.so", "nq=1", env=hidden)
    assert "declared.so:example needs a GPU: " in line


@sanitize
@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "there is no case in it"),
        (b"# only a comment\n", "there is no case in it"),
        (b"nq=1\nthen\n", "there is no case in it"),
        (b"format=2 nq=1", "format=2"),
        (b"nq 1", "nq needs a value"),
        ("nq=1".encode("utf-16"), "save it as UTF-8"),
        (b"nq=1 " + b" " * (1 << 20), "limit of 1 MiB"),
        (b"nq=" + b"1," * 5000, "too long"),
        (b"nq=1\nthen\n" * 40 + b"nq=1", "at most 32 calls"),
    ],
    ids=range(9),
)
def test_case_file(refused, tmp_path, contents, cause):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "bad.case").write_bytes(contents)
    for command in [*CHECK, "cases/bad.case"], [*CHECK, "cases"], [*FUZZ, "--corpus", "cases"]:
        line = refused(*command)
        assert "cases/bad.case: " in line and cause in line


@sanitize
@pytest.mark.parametrize(
    "contents",
    [
        "nq=3\r\nnk=5,7\r\ndtype=f16\r\ncausal=1\r\n",
        "nq=3\rnk=5,7 # a comment\rdtype=f16\rcausal=1",
        "\ufeffnq=3 nk=5,7 dtype=f16 causal=1",
        "NQ=3 Nk=5,7 DTYPE=F16 Causal=TRUE",
        "nq = 3\tnk =5 , 7\n\n  dtype= f16\ncausal = 1  ",
        "nq=3 nk=5,7 dtype=fp16 causal=true",
        "nq=3 nk=5,7 dtype=float16 causal=yes",
        "# café\nformat=1 nq=3 nk=5,7 dtype=half causal=1#why\n",
    ],
    ids=range(8),
)
def test_a_case_file_reads_the_same_however_it_was_typed(run, trials, tmp_path, contents):
    (tmp_path / "typed.case").write_bytes(contents.encode())
    assert run(*CHECK, "typed.case", "-o", "run").returncode == 0
    canonical = "format=1 b=2 hq=1 nq=3 nk=5,7 d=64 dtype=f16 causal=1 values=normal seed=0"
    assert [trial["case"] for trial in trials("run")] == [canonical]


@sanitize
def test_a_run_that_judged_nothing_does_not_pass(run, plugins):
    done = run("check", "-k", plugins / "faulty.so", "nq=1", "page=16", "-o", "run")
    assert done.returncode == 2
    assert done.stderr == "attnfuzz: nothing was judged: no case got a pass or a fail\n"
    assert "it does not declare the feature paged" in done.stdout


@sanitize
def test_min_judged_leaves_out_declined_cases(run, plugins):
    command = ["check", "-k", plugins / "declared.so", "nq=1..3", "page=0|16", "--min-judged"]
    assert run(*command, 3).returncode == 0
    done = run(*command, 4)
    assert done.returncode == 2
    assert done.stderr == "attnfuzz: --min-judged is 4, and only 3 got a pass or a fail\n"


@sanitize
def test_a_folder_that_holds_a_run_is_left_as_it_is(run, refused, tmp_path):
    assert run(*CHECK, "nq=1", "-o", "run").returncode == 0
    before = (tmp_path / "run" / "results.jsonl").read_bytes()
    for command in CHECK, FUZZ:
        assert "run already holds a run" in refused(*command, "nq=2", "-o", "run")
    assert (tmp_path / "run" / "results.jsonl").read_bytes() == before


@sanitize
@pytest.mark.parametrize("contents", ['{"loss": 1}\n{"loss": 2}', '{"format": 2}\n'])
def test_results_of_another_kind_are_not_resumed(refused, tmp_path, contents):
    (tmp_path / "results.jsonl").write_text(contents)
    assert "results.jsonl:1: " in refused(*FUZZ, "-o", ".", "--resume")
    assert (tmp_path / "results.jsonl").read_text() == contents


@sanitize
def test_two_runs_cannot_share_a_folder(run, start, tmp_path):
    first = start("fuzz", "-k", "cpu_flash", "nq=1", "nk=1", "-o", "run")
    wait_for_bytes(tmp_path / "run" / "results.jsonl", 1, first)
    done = run(*CHECK, "nq=1", "-o", "run", "--resume")
    assert (done.returncode, done.stderr) == (2, "attnfuzz: another attnfuzz is writing to run\n")
