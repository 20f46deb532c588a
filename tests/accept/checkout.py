"""Clones the last commit, and runs commands in it as a new user would."""

import os
import subprocess
import time

import pytest
from program import ROOT

needs_checkout = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def clone(folder):
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    return folder


def run_timed(title, command, cwd):
    """Runs a command without the caller's ./dev settings, and returns all that it printed."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("AFZ_")}
    start = time.monotonic()
    done = subprocess.run(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(f"\n{title}: {time.monotonic() - start:.0f} s on {len(os.sched_getaffinity(0))} cores")
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout
