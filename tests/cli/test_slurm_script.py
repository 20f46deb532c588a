"""slurm.sh, with an sbatch that runs each job at once. tests/accept has it on a real Slurm."""

import os
import subprocess

import pytest
from conftest import PROGRAM, ROOT

SBATCH = """#!/usr/bin/env bash
last=0
while [[ $1 == -* ]]; do
    [[ $1 != --array=* ]] || last=${1##*-}
    shift
done
for task in $(seq 0 "$last"); do
    SLURM_ARRAY_TASK_ID=$task "$@" >&2
    echo $? >status
done
echo 1
"""
SMALL = ["b=1", "hq=1", "nq=1..8", "nk=1..200", "d=8..32", "values=normal", "--seed", 1]


@pytest.fixture
def submit(tmp_path):
    """Searches with two shards, and returns the merge's status."""
    (tmp_path / "sbatch").write_text(SBATCH)
    (tmp_path / "sbatch").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ATTNFUZZ": PROGRAM}

    def search(*options):
        command = [ROOT / "scripts/slurm.sh", "2", "night", "--", *map(str, [*SMALL, *options])]
        subprocess.run(command, cwd=tmp_path, env=env, check=True)
        return int((tmp_path / "status").read_text())

    return search


@pytest.mark.parametrize(
    ("least", "status"),
    [(["--min-judged", 10], 0), (["--min-judged", 21], 2), (["--min-judged=1e3"], 2)],
)
def test_the_merge_asks_for_what_each_shard_had_to_judge(submit, least, status):
    assert submit("-k", "cpu_flash", *least, "--runs", 20) == status


def test_a_finished_shard_runs_again_only_under_other_options(submit, trials):
    assert submit("-k", "cpu_flash", "--time", 0.2) == 0
    first = trials("night/merged")
    assert submit("-k", "cpu_flash", "--time", 0.2) == 0
    assert trials("night/merged") == first
    assert submit("-k", "planted/tail_unmasked", "--runs", 50) == 1
