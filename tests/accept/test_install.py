"""A new user's first commands work from a fresh clone of the last commit."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

needs_checkout = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
pytestmark = needs_checkout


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


def assert_report_is_named(checkout, output):
    (report,) = checkout.glob("runs/demo-*/report.html")
    assert str(report.relative_to(checkout)) in output


def test_demo_from_a_fresh_clone(tmp_path):
    checkout = clone(tmp_path / "a folder with spaces")
    output = run_timed("./dev demo", ["./dev", "demo"], checkout)
    assert_report_is_named(checkout, output)
    status = subprocess.check_output(["git", "status", "--porcelain"], cwd=checkout, text=True)
    assert status == ""


def test_build_with_cuda_from_a_fresh_clone(tmp_path):
    if not (shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")):
        pytest.skip("needs nvcc")
    checkout = clone(tmp_path / "attnfuzz")
    output = run_timed("./dev build with CUDA", ["./dev", "build"], checkout)
    assert "building with CUDA" in output
    program = checkout / "build/attnfuzz"
    assert "flash_mma" in subprocess.check_output([program, "list"], text=True)
    libraries = subprocess.check_output(["ldd", program], text=True)
    assert "libcuda" not in libraries
    assert "libcupti" not in libraries


@pytest.fixture
def bare_debian(tmp_path):
    """The root folder of a Debian 12 that has only apt and the essential packages."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    if not shutil.which("debootstrap"):
        pytest.skip("needs debootstrap")
    root = tmp_path / "debian"
    root.mkdir()
    command = ["unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm", root]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        shutil.rmtree(root)
        pytest.skip(f"debootstrap cannot run here: {(done.stdout + done.stderr)[-300:]}")
    shutil.copy("/etc/hosts", root / "etc/hosts")
    yield root
    shutil.rmtree(root)


def test_demo_installs_all_that_it_needs_on_a_bare_debian(bare_debian):
    checkout = clone(bare_debian / "root/attnfuzz")
    # In namespaces of its own, the mount of /proc ends with the command.
    enter = ["unshare", "--pid", "--fork", f"--mount-proc={bare_debian}/proc"]
    enter += ["chroot", bare_debian, "env", "-u", "TMPDIR", "PATH=/usr/sbin:/usr/bin", "LC_ALL=C"]
    output = run_timed("./dev demo on a bare Debian", [*enter, "/root/attnfuzz/dev", "demo"], "/")
    assert "installing with apt" in output
    assert_report_is_named(checkout, output)
    assert not (bare_debian / "usr/bin/python3").exists()
