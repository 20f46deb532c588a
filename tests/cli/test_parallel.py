"""--jobs and --devices. Which GPU a worker gets shows in its environment, so none is needed."""

import os
import re
import signal
import time

import pytest
from conftest import around_the_example, survivors, wait_for_bytes, wait_until

sanitize = pytest.mark.sanitize
SMALL = ["b=1", "hq=1..2", "nq=1..8", "nk=1..100", "d=8..32"]
UNSET = {key: value for key, value in os.environ.items() if key != "CUDA_VISIBLE_DEVICES"}


@pytest.fixture(scope="module")
def placed(cc, tmp_path_factory):
    library = tmp_path_factory.mktemp("placed") / "placed.so"
    return cc(library, *around_the_example("placed"))


def gpus_of_workers(done):
    assert done.returncode == 0, done.stderr
    return sorted(dict(re.findall(r"process (\d+) has (\S+)", done.stderr)).values())


@sanitize
@pytest.mark.parametrize(
    "command, gpus",
    [
        ("fuzz --runs 20", ["all"]),
        ("fuzz --runs 20 --devices 3,1", ["1", "3"]),
        ("fuzz --runs 20 --devices 3,1 --jobs 3", ["1", "3", "3"]),  # as the kernel is the CPU's
        ("check nq=1..9 --devices 0,1,2", ["0", "1", "2"]),
        ("bench nq=1..2 --devices 2,0", ["2"]),  # timings do not share the CPU
    ],
)
def test_each_device_gets_a_worker(run, placed, command, gpus):
    assert gpus_of_workers(run(*command.split(), "-k", placed, env=UNSET)) == gpus


@sanitize
def test_devices_count_within_those_that_are_visible(run, refused, placed):
    visible = os.environ | {"CUDA_VISIBLE_DEVICES": "5, GPU-8f3a,7"}
    command = ["check", "-k", placed, "nq=1..4", "--devices"]
    assert gpus_of_workers(run(*command, "1, 2", env=visible)) == ["7", "GPU-8f3a"]
    assert "has no GPU 3" in refused(*command, "0,3", env=visible)


@sanitize
@pytest.mark.parametrize(
    "devices, cause",
    [("0,0", "GPU 0 twice"), (",".join(map(str, range(65))), "at most 64")]
    + [(text, "as in 0,1,2") for text in ["", "all", "0,", "-1", "0 1", "0;1"]],
)
def test_a_bad_list_of_devices_is_refused(refused, devices, cause):
    assert cause in refused("fuzz", "-k", "cpu_flash", "--devices", devices, env=UNSET)


def test_python_workers_get_their_own_devices(run, tmp_path):
    (tmp_path / "placed.py").write_text(
        "import os, attnfuzz\n"
        "@attnfuzz.kernel(device='cpu', dtypes=['f32'])\n"
        "def placed(q, k, v, case):\n"
        "    print(f\"process {os.getpid()} has {os.environ['CUDA_VISIBLE_DEVICES']} \")\n"
        "    return ((q.double() @ k.double().mT * case.scale).softmax(-1) @ v.double()).float()\n"
    )
    done = run("check", "-k", "placed.py", "nq=1..4", "--devices", "4,6", env=UNSET)
    assert gpus_of_workers(done) == ["4", "6"]


@pytest.mark.gpu
def test_a_gpu_that_is_not_there_is_refused(run, refused):
    assert run("fuzz", "-k", "naive", "--runs", 20, "--devices", 0).returncode == 0
    assert "GPU 999 of --devices" in refused("fuzz", "-k", "naive", "--devices", "0,999", env=UNSET)


@sanitize
def test_a_slow_case_does_not_hold_up_a_search_that_is_bound_by_time(start, placed, tmp_path):
    options = ["--jobs", 2, "--time", 600, "--timeout", 600, "-o", "run"]
    process = start("fuzz", "-k", placed, *SMALL, *options, env=UNSET | {"PLUGIN_STALL": "stall"})
    wait_for_bytes(tmp_path / "run" / "results.jsonl", 30000, process)
    assert process.poll() is None
    (tmp_path / "stall").rmdir()
    process.terminate()
    assert process.wait() == 0


@sanitize
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_job_that_was_suspended_has_not_hung(start, placed, tmp_path, jobs):
    options = ["--jobs", jobs, "--time", 1, "--timeout", 3, "--seed", 1]
    process = start("fuzz", "-k", placed, *SMALL, *options, env=UNSET | {"PLUGIN_STALL": "stall"})
    wait_until((tmp_path / "stall").exists)
    for number, seconds in (signal.SIGSTOP, 3.5), (signal.SIGCONT, 0.2):
        for pid in survivors(process):
            os.kill(pid, number)
        time.sleep(seconds)
    (tmp_path / "stall").rmdir()
    assert process.wait() == 0, process.stdout.read()


@sanitize
def test_a_lane_s_timeout_is_served_once(start, placed, tmp_path):
    options = ["--jobs", 2, "--time", 0.2, "--timeout", 4, "--seed", 1]
    process = start("fuzz", "-k", placed, *SMALL, *options, env=UNSET | {"PLUGIN_STALL": "stall"})
    wait_until((tmp_path / "stall").exists)
    time.sleep(7)
    (tmp_path / "stall").rmdir()  # which would let the launch end well, if it were still running
    assert process.wait() == 1


@sanitize
def test_a_hang_in_one_lane_is_still_found(run, trials, plugins):
    options = ["--jobs", 2, "--time", 100, "--timeout", 0.2, "--stop-at-first", "-o", "run"]
    assert run("fuzz", "-k", plugins / "habits.so:hang", "--seed", 1, *options).returncode == 1
    assert "hang" in [trial.get("kind") for trial in trials("run")]


@sanitize
def test_jobs_run_the_whole_corpus_first(run, trials, tmp_path):
    search = ["fuzz", "-k", "cpu_flash", *SMALL, "--seed", 1, "--corpus", "corpus"]
    run(*search, "--runs", 40)
    stored = sorted(path.read_text().splitlines()[1] for path in (tmp_path / "corpus").iterdir())
    run(*search, "--runs", len(stored), "--jobs", 3, "-o", "run")
    assert sorted(trial["case"] for trial in trials("run")) == stored
