"""A new user's first commands work from a fresh clone of the last commit."""

import os
import re
import shutil
import subprocess

import pytest
from checkout import clone, needs_checkout, run_timed

HOMES = {"root": "/root", "user": "/home/user"}
HOST_CERTIFICATES = "/etc/host-certificates.crt"
# In namespaces of their own, these mounts end with the command.
MOUNT = """
mount -t sysfs -o ro sysfs "$0/sys"
mount -t tmpfs tmpfs "$0/dev/shm"
mount -t devpts -o newinstance,ptmxmode=666 devpts "$0/dev/pts"
"$@"
"""

pytestmark = needs_checkout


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
    """The root folder of a Debian 12 that has only apt, the essential packages and a user."""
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
    for name in filter(os.path.exists, ["/etc/hosts", "/etc/pip.conf"]):
        shutil.copy(name, f"{root}{name}")
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", f"{root}{HOST_CERTIFICATES}")
    subprocess.run(["chroot", root, "useradd", "--create-home", "user"], check=True)
    yield root
    shutil.rmtree(root)


def inside(root, user, *command):
    """Of the caller's environment, the command gets only its way to the package mirrors."""
    kept = [f"{k}={v}" for k, v in os.environ.items() if re.search("(?i)_proxy$|_INDEX_URL$", k)]
    kept += [f"HOME={HOMES[user]}", "PATH=/usr/sbin:/usr/bin", f"PIP_CERT={HOST_CERTIFICATES}"]
    enter = ["unshare", "--pid", "--fork", f"--mount-proc={root}/proc", "sh", "-ec", MOUNT, root]
    return [*enter, "chroot", f"--userspec={user}:{user}", root, "env", "-i", *kept, *command]


def clone_for(root, user):
    """Gives the checkout, and the path of its ./dev from inside."""
    checkout = clone(root / HOMES[user][1:] / "attnfuzz")
    subprocess.run(["chroot", root, "chown", "-R", f"{user}:", HOMES[user]], check=True)
    return checkout, f"{HOMES[user]}/attnfuzz/dev"


@pytest.mark.parametrize("command", ["demo", "test"])
def test_a_bare_debian_runs_it_as_root_and_then_as_a_user(bare_debian, command):
    clones = {user: clone_for(bare_debian, user) for user in HOMES}
    too_soon = inside(bare_debian, "user", clones["user"][1], command)
    refusal = subprocess.run(too_soon, capture_output=True, text=True)
    assert refusal.returncode == 2 and "as root, first run: apt-get install" in refusal.stderr

    for user, (checkout, dev) in clones.items():
        output = run_timed(
            f"./dev {command} as {user}", inside(bare_debian, user, dev, command), "/"
        )
        assert ("installing with apt" in output) == (user == "root")
        assert "building for the CPU alone: there is no nvcc" in output
        if command == "demo":
            assert_report_is_named(checkout, output)
            assert not (bare_debian / "usr/bin/python3").exists()
        else:
            assert "testing under ASan and UBSan" in output and "there is no GPU" in output
