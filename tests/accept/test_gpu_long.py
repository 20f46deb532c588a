"""The long checks that need a GPU. `./dev accept -k FAMILY` runs those of one family."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from program import (
    ROOT,
    command,
    passed_cases,
    planted,
    print_times,
    run,
    search_for_passes,
    seconds_to_find,
)

pytestmark = pytest.mark.gpu
needs_sanitizer = pytest.mark.skipif(
    not shutil.which("compute-sanitizer"), reason="there is no compute-sanitizer"
)

# A family, the part of its domain that is searched, and how many distinct cases must pass there.
COUNTS = [
    ("flash_mma", "", 100_000),
    ("flash_wgmma", "dtype=f16|bf16", 50_000),
    ("flash_wgmma", "dtype=e4m3", 20_000),
    ("lean", "", 50_000),
    ("gqa_decode", "", 50_000),
    ("split_window", "", 50_000),
    ("masked_split", "", 50_000),
    ("flash_bwd", "grad=1", 50_000),
]
FAMILIES = list(dict.fromkeys(family for family, _, _ in COUNTS))
TOOLS = ["memcheck", "racecheck"]
# Kernels are in the namespace afz, and the oracle's, too slow under racecheck, in afz::gpu.
UNDER_TEST = ["--kernel-name", "kns=_ZN3afz", "--kernel-name-exclude", "kns=_ZN3afz3gpu"]


def variants_here(family, folder):
    """The family's variants that this GPU runs."""
    done = run("check", "-k", f"{family}/*", "nq=1 nk=1", "-o", folder)
    assert done.returncode != 1, done.stdout
    variants = sorted({pair.split()[0] for pair in passed_cases(folder)})
    if not variants:
        pytest.skip(done.stdout + done.stderr)
    return variants


def sanitize(tool, folder, *args):
    """Runs `check` under compute-sanitizer. Returns that, and the tool's summaries."""
    sanitizer = ["compute-sanitizer", "--tool", tool, "--target-processes", "all", *UNDER_TEST]
    check = command("check", *args, "--timeout", 600, "-o", folder)
    done = subprocess.run(
        [*sanitizer, "--error-exitcode", "9", *check], capture_output=True, text=True
    )
    summaries = [line for line in done.stdout.splitlines() if "SUMMARY" in line]
    print(f"\n{args[1]}: {len(passed_cases(folder))} cases passed;", *summaries)
    return done, summaries


def assert_clean(done, summaries):
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert summaries
    assert all("SUMMARY: 0 " in line for line in summaries)


@pytest.mark.parametrize(("family", "words", "count"), COUNTS)
def test_fuzzed_cases_pass(family, words, count, tmp_path):
    """The variants share the count, and each has a seed of its own."""
    variants, passed = variants_here(family, tmp_path / "variants"), set()
    for done, variant in enumerate(variants):
        share = (count - len(passed)) // (len(variants) - done)
        options = ["-k", variant, *words.split(), "--seed", done + 1, "--runs", 2 * share]
        passed |= search_for_passes(share, tmp_path / str(done), *options)
    print(f"{len(passed)} distinct cases passed")
    assert len(passed) >= count


@pytest.mark.parametrize("family", FAMILIES)
def test_the_long_corpus_passes(family, tmp_path):
    done = run("check", "-k", family, ROOT / "corpus/long", "-o", tmp_path)
    print("\n" + done.stdout + done.stderr)
    assert done.returncode == 0


def test_flash_bwd_gives_the_gradients_of_long_rows(tmp_path):
    """No case of the long corpus has gradients."""
    variants = variants_here("flash_bwd", tmp_path / "variants")
    case = "hq=4 hkv=2 nq=4096 nk=16411 d=64|128 causal=1 grad=1"
    done = run("check", "-k", "flash_bwd/*", case, "-o", tmp_path / "run")
    assert done.returncode == 0, done.stdout
    assert len(passed_cases(tmp_path / "run")) == 2 * len(variants)


@needs_sanitizer
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("family", ["naive", *FAMILIES])
def test_compute_sanitizer_is_clean_on_the_corpus(family, tool, tmp_path):
    """racecheck costs the host half a second for each case, so the variants run side by side."""
    kernels = [family] if family == "naive" else variants_here(family, tmp_path / "variants")
    cases = shutil.copytree(ROOT / "corpus/quick", tmp_path / "cases")
    if tool == "racecheck":  # a race lies within a block or cluster, and 65,536 take minutes
        grid = cases / "grid-heads.case"
        grid.write_text(grid.read_text().replace("hq=65536", "hq=150"))

    def check(kernel):
        return sanitize(tool, tmp_path / kernel, "-k", kernel, cases)

    with ThreadPoolExecutor(len(kernels) if tool == "racecheck" else 1) as pool:
        for outcome in list(pool.map(check, kernels)):
            assert_clean(*outcome)


@needs_sanitizer
def test_flash_wgmma_has_no_race_when_a_block_reuses_a_tasks_slot(tmp_path):
    """No quick case has more tasks than a Hopper has processors. This one has 150."""
    case = "hq=150 nq=8 nk=300 d=128 dtype=f16|e4m3 causal=1"
    assert_clean(*sanitize("racecheck", tmp_path, "-k", "flash_wgmma/*", *case.split()))


@needs_sanitizer
@pytest.mark.parametrize("tool", TOOLS)
def test_masked_split_is_clean_when_a_block_refills_its_bias(tool, tmp_path):
    """No quick case with a bias gives a block several tiles."""
    case = "hq=34 nq=130 nk=643|648 d=64|128 mask=random bias=normal bias_broadcast=none|q"
    assert_clean(*sanitize(tool, tmp_path, "-k", "masked_split/*", *case.split()))


@needs_sanitizer
@pytest.mark.parametrize(
    ("tool", "fault"), [("memcheck", "key_overread"), ("racecheck", "read_too_early")]
)
def test_the_filtered_sanitizer_reports_a_planted_fault(tool, fault, tmp_path):
    known = tmp_path / "known.txt"
    known.write_text("planted # so that it is not launched again to be explained")
    options = ["-k", f"planted/cuda_{fault}", "nq=8 nk=67", "--known", known]
    done, _ = sanitize(tool, tmp_path / "run", *options)
    assert "afz::planted::" in done.stdout


def test_every_planted_cuda_fault_is_found_for_five_seeds(tmp_path):
    """It needs the GPU to itself: another process may replace the poison in shared memory."""
    print_times(
        {k: [seconds_to_find(k, s, tmp_path) for s in range(1, 6)] for k in planted("cuda")}
    )
