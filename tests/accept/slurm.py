"""A real Slurm of two nodes on this machine, in a network namespace that has only loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

PROGRAMS = ["munged", "slurmctld", "slurmd", "sbatch", "unshare", "nsenter", "ip"]
NODES = ["n1", "n2"]
CONFIGURATION = """\
ClusterName=attnfuzz
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=16821 CPUs=2
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=16822 CPUs=2
PartitionName=all Nodes=n1,n2 Default=YES State=UP
"""


def why_not() -> str:
    """What this machine lacks to run one, if anything."""
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"Slurm needs {', '.join(missing)}"
    if os.geteuid() != 0 or subprocess.run(["unshare", "-n", "true"]).returncode != 0:
        return "Slurm needs root, and the right to make a network namespace"
    return ""


def wait_until(condition: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "stuck"
        time.sleep(0.2)


class Cluster:
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        # With 127.0.0.1 alone, getaddrinfo finds no address for a daemon to listen on.
        setup = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo && exec sleep 1d"
        holder = self.keep(["unshare", "-n", "sh", "-c", setup], stdout=subprocess.PIPE)
        assert holder.stdout and holder.stdout.readline()
        self.inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]

    def keep(self, command: list[str], **streams: int) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen(command, env=self.environment, **streams)
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def serve(self, name: str, *command: str) -> None:
        with (self.folder / f"{name}.log").open("w") as log:
            self.keep([*self.inside, *command], stdout=log.fileno(), stderr=log.fileno())

    def run(self, *command: object, **environment: str) -> str:
        return subprocess.check_output(
            [*self.inside, *map(str, command)], env=self.environment | environment, text=True
        )

    def wait_for_all_jobs(self, seconds: float) -> None:
        wait_until(lambda: time.sleep(1) or not self.run("squeue", "--noheader"), seconds)


@contextlib.contextmanager
def two_nodes(folder: Path) -> Iterator[Cluster]:
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with contextlib.ExitStack() as stack:
        cluster = Cluster(folder, stack)
        cluster.serve("munged", "munged", "-F", "-f", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, 30)
        cluster.serve("slurmctld", "slurmctld", "-D")
        for node in NODES:
            cluster.serve(node, "slurmd", "-D", "-N", node)
        wait_until(
            lambda: cluster.run("sinfo", "-hN", "-t", "idle", "-o", "%N").split() == NODES, 60
        )
        try:
            yield cluster
        finally:
            cluster.run("scancel", "--partition=all")
            cluster.wait_for_all_jobs(120)
