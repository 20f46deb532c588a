"""scripts/slurm.sh on a real Slurm: four shards on two nodes, of which one is requeued."""

import collections
import csv
import io
import json
import re
import tempfile
import time
from pathlib import Path

import pytest
import slurm
from program import PROGRAM, ROOT, planted, run

SHARDS = 4
VICTIM = 1
THREE_IN_ONE = "planted/three_faults"


@pytest.fixture(scope="module")
def cluster():
    if reason := slurm.why_not():
        pytest.skip(reason)
    with tempfile.TemporaryDirectory() as folder, slurm.two_nodes(Path(folder)) as started:
        yield started


def trials(folder):
    path = folder / "results.jsonl"
    lines = path.read_bytes().split(b"\n")[1:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def submit(cluster, folder, *options, sbatch=()):
    script = ROOT / "scripts" / "slurm.sh"
    said = cluster.run(
        script, SHARDS, folder, *sbatch, "--", *options, ATTNFUZZ=PROGRAM, OMP_NUM_THREADS="1"
    )
    return re.search(r"shards: job (\d+)", said)[1]


def search_with_a_requeue(cluster, folder, *options, abruptly):
    """Returns the merged trials, which are those of the shards: none lost, and none twice."""
    array = submit(cluster, folder, *options)
    job, victim = f"{array}_{VICTIM}", folder / f"shard-{VICTIM}"
    slurm.wait_until(lambda: len(trials(victim)) > 100, 300)
    assert set(cluster.run("squeue", "-h", "-t", "running", "-o", "%N").split()) == {*slurm.NODES}
    before = [trial for trial in trials(victim) if "unshrunk" not in trial.get("signature", "")]
    if abruptly:
        cluster.run("scancel", "--batch", "--signal=KILL", job)
        slurm.wait_until(lambda: not cluster.run("squeue", "-h", "-j", job), 120)
    cluster.run("scontrol", "requeue", job)
    slurm.wait_until(lambda: "PENDING" in cluster.run("squeue", "-h", "-j", job, "-o", "%T"), 120)
    assert (victim / "unfinished").exists()
    time.sleep(2)  # Slurm refuses a start in the second in which it revoked the job's credential
    cluster.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    cluster.wait_for_all_jobs(3600)
    assert trials(victim)[: len(before)] == before and len(trials(victim)) > len(before)
    shards = [trials(folder / f"shard-{i}") for i in range(SHARDS)]
    merged = trials(folder / "merged")
    assert [t["case"] for t in merged] == [t["case"] for shard in shards for t in shard]
    for shard in shards:
        searched = [(t["kernel"], t["case"]) for t in shard if not t.get("shrunk")]
        assert len(set(searched)) == len(searched)
    assert "shard" not in (folder / "logs" / "merge.log").read_text().replace(str(folder), "")
    return merged


def reported(folder):
    """The merged report's count of cases, and the kernel of each of its findings."""
    rows = list(csv.DictReader(io.StringIO(run("report", folder, "--format=csv").stdout)))
    cases = sum(int(r["cases"]) + int(r["declined"]) for r in rows if r["row"] == "kernel")
    return cases, sorted(row["kernel"] for row in rows if row["row"] == "finding")


def test_every_planted_fault_is_reported_once(cluster, tmp_path):
    faults = [name for name in planted("cpu") if name != THREE_IN_ONE]
    kernels = [word for fault in faults for word in ("-k", fault)]
    options = [*kernels, "--seed", 2, "--runs", 10**6, "--stop-at-first"]
    merged = search_with_a_requeue(cluster, tmp_path, *options, abruptly=True)
    print(f"\n{len(merged)} cases of {len(faults)} planted faults")
    assert reported(tmp_path / "merged") == (len(merged), sorted(faults))


def test_a_count_of_runs_is_kept(cluster, tmp_path):
    kernels = ["-k", "cpu_flash", "-k", THREE_IN_ONE]
    folder = tmp_path / "a 100% odd name"
    merged = search_with_a_requeue(cluster, folder, *kernels, "--runs", 3000, abruptly=False)
    searched = collections.Counter(t["kernel"] for t in merged if not t.get("shrunk"))
    assert searched == dict.fromkeys(kernels[1::2], SHARDS * 3000)
    assert reported(folder / "merged") == (len(merged), [THREE_IN_ONE] * 3)


def test_a_shard_that_never_ran_is_named_and_can_be_made_up(cluster, tmp_path):
    options = ["-k", "cpu_flash", "--runs", 20]
    submit(cluster, tmp_path, *options, sbatch=["--array=0,1,3", "-p", "all"])
    cluster.wait_for_all_jobs(300)
    assert "shard 2/4 is missing" in (tmp_path / "logs" / "merge.log").read_text()
    submit(cluster, tmp_path, *options)
    cluster.wait_for_all_jobs(300)
    assert "missing" not in (tmp_path / "logs" / "merge.log").read_text()
    assert reported(tmp_path / "merged") == (SHARDS * 20, [])
