"""The manual's commands work, and its links lead somewhere.

An indented line is a command. So is a line that starts with `$ ` in a fenced listing, and the lines
under it are among those that it prints. A page's commands run in order in one folder, with no GPU.
"""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, SEARCH_PATH
from safetensors.numpy import save_file

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# Of these, only the options are checked.
FOR_A_GPU = re.compile(
    r"attnfuzz (.*(-k '?(flash_|torch:(efficient|cudnn))|--devices)|fuzz -k torch:"
    r"|(probe|signoff) (?!.*--model))"
)
LEFT_OUT = {
    r"nvcc ": "it builds for the local GPU; test_gpu.py builds the example",
    r"(AFZ_SM=.* )?\./dev |cmake --install ": "it takes minutes; tests/accept has the installing",
    r"python3 tests/bench/|build/bench_": "it is a benchmark, which takes minutes or a GPU",
    r"git bisect ": "it needs a history; test_compare.py makes one",
    r"scripts/slurm\.sh ": "it needs a cluster; tests/accept/test_slurm.py starts one",
}
# A search gets a count and a seed, so that it is the same however busy the machine is.
SHORTENED = {
    r"--runs \d+": "--runs 20",
    r"--min-judged \d+": "--min-judged 1",
    r"--jobs \d+": "--jobs 2",
    r"attnfuzz fuzz (?!.*--runs)": "attnfuzz fuzz --runs 20 ",
    r"attnfuzz fuzz (?!.*--seed)": "attnfuzz fuzz --seed 1 ",
    r"nq=\d+\.\.\d+:\d+": "nq=16",
}
# Any other command ends with 0.
STATUSES = {r"-k (planted/|torch:flash nq=2 )": 1, r"--pair model/": 1, r"merge shard-": 2}

MY_ATTENTION = """
import torch

def my_attention(q, k, v, causal, scale):
    nq, nk = q.shape[2], k.shape[2]
    keep = torch.ones(nq, nk, dtype=torch.bool).tril(nk - nq if causal else nk)
    return torch.nn.functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), keep, scale=scale, enable_gqa=True
    ).to(q.dtype)
"""


def commands_of(page):
    """Each command, with the lines that the page shows of its output."""
    text = page.read_text().replace("\\\n", " ")
    for found in re.finditer(rf"{FENCED.pattern}|^ {{4,}}(\S[^\n]*)", text, FENCED.flags):
        _, listing, indented = found.groups()
        if indented:
            yield indented, []
        elif listing.startswith("$ "):
            command, *shown = listing[2:].splitlines()
            yield command, shown


def is_left_out(command):
    return any(re.match(pattern, command) for pattern in LEFT_OUT)


def save_tensors(folder):
    """Where V is all ones, so is the output."""
    ones = np.ones((2, 4, 8, 64), np.float16)
    (folder / "calls").mkdir()
    for name in "layer", "calls/call-00003":
        save_file(dict.fromkeys(["q", "k", "v", "out"], ones), folder / f"{name}.safetensors")
    (folder / "folder_of_npy_files").mkdir()
    for name, rows in ("q", 4), ("k", 1024), ("v", 1024), ("out", 4):
        np.save(folder / "folder_of_npy_files" / name, np.ones((2, rows, 1, 64), np.float16))


@pytest.fixture(scope="module")
def users_files(cc, tmp_path_factory):
    """What the pages suppose that their reader has."""
    folder = tmp_path_factory.mktemp("user")
    shutil.copytree(ROOT / "include", folder / "include")
    source = shutil.copy(ROOT / "examples" / "cpu_plugin.c", folder / "mine.c")
    plugin = cc(folder / "mine.so", source)
    for name in "old.so", "cpu.so":
        shutil.copy(plugin, folder / name)
    shutil.copy(ROOT / "profiles" / "hopper.profile", folder / "card.profile")
    (folder / "known.txt").touch()
    (folder / "tests" / "cases").mkdir(parents=True)
    for name in "finding.case", "tests/cases/kept.case":
        (folder / name).write_text("nq=3 nk=70 d=8")
    save_tensors(folder)
    return folder


def without_decimals(line):
    """Their last digits follow the machine's maths library."""
    return re.sub(r"\d+\.\d+", "N", line)


def check(command, shown, folder):
    environment = os.environ | {
        "PATH": SEARCH_PATH,
        "ATTNFUZZ_PYTHON": sys.executable,
        "CUDA_VISIBLE_DEVICES": "",
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    status = next((status for text, status in STATUSES.items() if re.search(text, command)), 0)
    if FOR_A_GPU.match(command):
        command, shown, status = f"{command.partition(' #')[0]} --help", [], 0
    else:
        for long, short in SHORTENED.items():
            command = re.sub(long, short, command)
    if "-k torch:" in command:  # the clock may end the search for a Python kernel's conditions
        shown = [line for line in shown if not line.startswith("  when ")]
    done = subprocess.run(
        ["bash", "-c", command], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    printed = without_decimals(done.stdout).splitlines()
    assert [line for line in shown if without_decimals(line) not in printed] == [], done.stdout


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if any(commands_of(page))])
def test_the_commands_of(name, users_files, tmp_path):
    folder = shutil.copytree(users_files, tmp_path / "user")
    for _, listing in FENCED.findall(PAGES[name].read_text()):
        if "@attnfuzz.kernel" in listing:
            (folder / "mine.py").write_text(listing.replace('"cuda"', '"cpu"') + MY_ATTENTION)
    for command, shown in commands_of(PAGES[name]):
        if not is_left_out(command):
            check(command, shown, folder)


def test_each_exception_is_still_needed():
    commands = [command for page in PAGES.values() for command, _ in commands_of(page)]
    patterns = [*LEFT_OUT, *SHORTENED, *STATUSES]
    assert [p for p in patterns if not any(re.search(p, command) for command in commands)] == []


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere_and_the_readme_to_every_page():
    has_sources = (ROOT / "CMakeLists.txt").exists()  # a bundle has not
    for page in PAGES.values():
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", page.read_text()):
            target = (page.parent / (path or page.name)).resolve()
            if not has_sources and target.parent != ROOT / "docs":
                continue
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {path}#{anchor}"
    linked = re.findall(r"\(docs/([\w.-]+)\)", PAGES["README.md"].read_text())
    assert {"README.md", *linked} == set(PAGES)
