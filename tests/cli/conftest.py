"""Fixtures that drive the program that ATTNFUZZ names, in a folder of the test's own."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytest.register_assert_rewrite("saved_calls")

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "cpu_plugin.c"
PROGRAM = os.path.abspath(os.environ.get("ATTNFUZZ", ROOT / "build" / "attnfuzz"))
SEARCH_PATH = f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"  # finds `attnfuzz`
PATIENCE = 120  # seconds, after which a test that waits for something is stuck


@pytest.fixture
def run(tmp_path):
    def run_program(*args, **options):
        command = [PROGRAM, *map(str, args)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return run_program


@pytest.fixture
def trials(tmp_path):
    def read(folder):
        lines = (tmp_path / folder / "results.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines[1:]]

    return read


@pytest.fixture
def refused(run, tmp_path):
    """Runs a command that must end with status 2 and one line, and leave nothing behind."""

    def run_refused(*args, **options):
        before = set(tmp_path.rglob("*"))
        done = run(*args, **options)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        assert done.stderr.startswith("attnfuzz: ") and done.stderr.count("\n") == 1
        assert set(tmp_path.rglob("*")) == before
        return done.stderr

    return run_refused


@pytest.fixture
def verdicts(run, trials):
    """Those of a kernel's variants on a case that none fails, but for what the card lacks."""

    def check(kernel, case):
        done = run("check", "-k", kernel, case, "-o", "run")
        able = [
            t for t in trials("run") if not re.search(r"this GPU|only sm_90", t.get("detail", ""))
        ]
        if not able:
            pytest.skip(trials("run")[0]["detail"])
        assert done.returncode == 0, done.stdout
        return {t["verdict"] for t in able}

    return check


@pytest.fixture
def verify(run, tmp_path):
    from saved_calls import Verifier  # here, as tests that do without PyTorch share this file

    return Verifier(run, tmp_path)


@pytest.fixture
def start(tmp_path):
    """Starts the program as the leader of a session, and kills it when the test ends."""
    started = []

    def start_program(*args, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [PROGRAM, *map(str, args)]
        started.append(
            subprocess.Popen(command, cwd=tmp_path, text=True, start_new_session=True, **options)
        )
        return started[-1]

    yield start_program
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def cc():
    """Builds a shared library against the public headers."""
    if not shutil.which("cc"):
        pytest.skip("there is no cc to build a plugin with")

    def build(library, *arguments):
        flags = ["-O2", "-shared", "-fPIC", "-Wall", "-Wextra", "-I", ROOT / "include"]
        subprocess.run(["cc", *flags, *arguments, "-o", library, "-lm"], check=True)
        return library

    return build


@pytest.fixture(scope="session")
def plugins(cc, tmp_path_factory):
    """A folder with declared.so, habits.so, and the example as faulty.so."""
    folder = tmp_path_factory.mktemp("plugins")
    cc(folder / "faulty.so", "-DTAIL_UNMASKED", EXAMPLE)
    for name in ["declared", "habits"]:
        cc(folder / f"{name}.so", *around_the_example(name))
    return folder


def around_the_example(name):
    """cc's arguments for a file in plugins/ that wraps the example's kernel."""
    return "-Dafz_plugin_kernel=example_kernel", ROOT / f"tests/cli/plugins/{name}.c", EXAMPLE


def declaring(**declarations):
    """The environment in which plugins/declared.c makes these declarations."""
    return os.environ | {f"PLUGIN_{key.upper()}": str(value) for key, value in declarations.items()}


def keys_of(trial):
    return dict(word.split("=") for word in trial["case"].split())


def run_script(path):
    """In a Python that cannot import attnfuzz from the checkout."""
    return subprocess.run([sys.executable, "-I", path], cwd="/", capture_output=True, text=True)


def findings(trials):
    return [trial for trial in trials if "finding" in trial]


def rows_of(output):
    """The labelled rows of a printed finding."""
    rows = re.findall(r"^  (\S.{8}) (.*(?:\n {12}.*)*)", output, re.MULTILINE)
    return {label.strip(): " ".join(text.split()) for label, text in rows}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "stuck"
        time.sleep(0.002)


def wait_for_bytes(path, size, process):
    wait_until(
        lambda: process.poll() is not None or (path.exists() and path.stat().st_size >= size)
    )


def survivors(leader):
    """The live processes in the session of one that `start` started."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, session = path.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(session) == leader.pid and state != "Z":
            found.append(int(path.parent.name))
    return found


def replay(command, folder):
    """Runs a printed command as a user would: through a shell, with attnfuzz on the path."""
    environment = os.environ | {"PATH": SEARCH_PATH}
    return subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )
