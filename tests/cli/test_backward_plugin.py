"""A plugin's `backward`, which shares no code with the built-in kernels."""

import pytest
from conftest import around_the_example, findings, keys_of

pytestmark = pytest.mark.sanitize


@pytest.fixture(scope="module")
def textbook(cc, tmp_path_factory):
    library = tmp_path_factory.mktemp("backward") / "backward.so"
    return f"{cc(library, *around_the_example('backward'))}:textbook"


def test_a_right_one_passes_with_every_subset_of_the_gradients(run, trials, textbook):
    done = run("fuzz", "-k", f"{textbook}/right", "--seed", 1, "--runs", 600, "-o", "run")
    assert done.returncode == 0, done.stdout
    passed = {keys_of(t).get("grad") for t in trials("run") if t["verdict"] == "pass"}
    assert passed == {None, "q", "k", "v", "q,k", "q,v", "k,v", "1"}


@pytest.mark.parametrize(
    ("fault", "details"),
    [
        ("scale_in_bf16", ("dq[", "dk[")),
        ("d_in_bf16", ("dq[", "dk[")),
        ("small_p_lost", ("dq[", "dk[", "dv[")),
        ("dk_only_with_dq", "dk["),
        ("last_row_lost", "dv["),
        ("refuses", "backward returned 7"),
    ],
)
def test_a_slight_fault_is_found(run, trials, textbook, fault, details):
    search = ["--seed", 1, "--runs", 2000, "--stop-at-first", "-o", "run"]
    assert run("fuzz", "-k", f"{textbook}/{fault}", *search).returncode == 1
    (finding,) = findings(trials("run"))
    assert finding["detail"].startswith(details)


def test_each_timed_call_follows_a_launch_and_counts_the_products_that_it_needs(
    run, trials, textbook
):
    done = run("bench", "-k", f"{textbook}/right", "nq=8 nk=16 d=4 grad=1|k|v", "-o", "run")
    assert done.returncode == 0, done.stdout
    timings = [trial["backward_timing"] for trial in trials("run")]
    products = [t["tflops"] * t["median_us"] * 1e6 / (2 * 8 * 16 * 4) for t in timings]
    assert [round(count) for count in products] == [5, 3, 2]
