"""What the reports show, in each format and in a browser."""

import csv
import html
import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import ROOT
from made_runs import failure, jitter, trial, write_run

sanitize = pytest.mark.sanitize
FORMATS = ["text", "html", "md", "csv", "junit"]
ODD_NAME = "<img src=x>&\"'|*" + "long" * 20
MAP = {"of": "out", "shape": [1, 2, 3, 2], "elements": 12, "over": 1}
MAP |= {"by_channel": "ggv ggg", "by_head": "ggg ggv"}
TEXTS = {
    "explanation": "padding takes part",
    "conditions": "only when nk % 64 != 0",
    "script": "findings/f.py",
    "traceback": "Traceback\n  line <1>\nValueError",
}


@pytest.fixture
def made(tmp_path):
    """A run with all that a report can show. The fastest kernel is wrong."""
    lines = [failure(kernel="wrong", finding="findings/f.case", map=MAP, **TEXTS)]
    for kernel, us, error in ("wrong", 1, 1), ("fast", 2, 4), ("fine", 3, 2), (ODD_NAME, 4, 2):
        figures = {"kernel": kernel, "error": error * 1e-4}
        lines += [trial(**figures, us=us * n, NQ=n, NK=n) for n in (256, 1024, 4096)]
        lines += [trial(**figures, VALUES="outliers", D=d) for d in (32, 128)]
        lines += [trial(**figures, bias=-n / 1e5, NK=n, VALUES="constant") for n in (9, 99, 2**20)]
        lines += [trial(**figures, verdict="declined", detail=ODD_NAME)]
    gradients = {key: lines[1][key] for key in ("ulps", "ratios", "sums")} | {"dk": 0.25}
    lines += [trial(kernel="fine", GRAD=1, gradients=gradients, backward_timing=lines[1]["timing"])]
    return write_run(tmp_path / "made", lines)


def section(page, name):
    return re.search(f'<section id="{name}">(.*?)</section>', page, re.S)[1]


def rows(markup):
    """Each table row as its cells' text."""
    cells = (re.split("<t[hd][^>]*>", row)[1:] for row in re.split("<tr>", markup)[1:])
    return [[html.unescape(re.sub("<[^>]*>", "", c)).strip() for c in row] for row in cells]


@sanitize
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_has_a_findings_explanation_and_traceback(run, made, form):
    text = html.unescape(run("report", made, "--format", form).stdout)
    assert all(TEXTS[key] in text for key in ("explanation", "conditions", "script"))
    assert re.search(
        r"Traceback +line <1> V" if form == "csv" else r"Traceback\n +line <1>\n", text
    )


@sanitize
def test_names_and_reasons_come_back_as_they_were(run, made):
    table = csv.DictReader(io.StringIO(run("report", made, "--format", "csv").stdout))
    assert ODD_NAME in {row["kernel"] for row in table}
    suites = ElementTree.fromstring(run("report", made, "--format", "junit").stdout)
    assert ODD_NAME in {suite.get("name") for suite in suites}


@sanitize
@pytest.mark.parametrize(
    "text",
    ["@name #12 :tada: https://a.example www.a.example a@b.example", "`a``|\\|<b>\\", "1. *x*"],
)
def test_users_text_is_code_in_githubs_markdown(run, tmp_path, text):
    """Code is where GitHub looks for no mention, reference, emoji or address."""
    cmarkgfm = pytest.importorskip("cmarkgfm")
    said = dict.fromkeys(["detail", "explanation", "replay", "traceback"], text)
    lines = [failure(kernel=text, **said), trial(kernel=text, us=1, DTYPE="@f16", VALUES=text)]
    folder = write_run(tmp_path / "@run", lines, tail="{", gpu=text, probe=text)
    page = cmarkgfm.github_flavored_markdown_to_html(run("report", folder, "--format=md").stdout)
    page = ElementTree.fromstring(f"<page>{page}</page>")
    assert {row[0][0].text for row in page.iterfind(".//tbody/tr")} == {text}
    assert [len(table.findall("tbody/tr")) for table in page.iter("table")] == [1, 1, 1]
    assert text in [name.text for name in page.iterfind("h2/code")]
    for code in page.iter("code"):
        code.text = ""
    assert not re.search(r"[@#`*\\]|:\w|example", "".join(page.itertext()))
    assert not page.findall(".//a")


@sanitize
def test_the_best_trade_leaves_out_a_wrong_kernel(run, made):
    times = rows(section(run("report", made, "--format", "html").stdout, "times"))[1:5]
    assert [row[0] for row in times] == ["wrong wrong", "fast", "fine", ODD_NAME]
    assert ["best trade" in row[8] for row in times] == [False, True, True, False]


@sanitize
def test_a_sweep_shows_drift_and_the_families_show_which_kernel_errs_more(run, made):
    page = run("report", made, "--format", "html").stdout
    sweeps = section(page, "sweeps")
    assert re.findall('"case">([^<]*)', sweeps) == [
        "b=1 hq=1 nq=N nk=N d=64 dtype=f16 values=normal",
        "b=1 hq=1 nq=8 nk=N d=64 dtype=f16 values=constant",
    ]
    assert ["fast", "1M", "4.00e\N{MINUS SIGN}4", "\N{MINUS SIGN}10.49"] in rows(sweeps)
    heads, _, fast, *_ = rows(section(page, "formats"))
    assert fast[heads.index("outliers")].endswith("4\N{MULTIPLICATION SIGN}2")


@sanitize
def test_gradients_have_their_own_errors_and_time(run, made):
    text = run("report", made).stdout
    assert "  gradients " in text and "worst/limit: dk 0.25" in text and "backward" in text
    table = csv.DictReader(io.StringIO(run("report", made, "--format", "csv").stdout))
    assert {"gradients", "backward_timing"} <= {row["row"] for row in table}


@sanitize
def test_the_order_and_the_cut_of_runs_make_no_difference(run, tmp_path):
    noise = jitter(1, 1)
    lines = [trial(i, error=next(noise), bias=next(noise), NK=1 + i % 99) for i in range(3000)]
    write_run(tmp_path / "whole", lines)
    write_run(tmp_path / "a", lines[:1000])
    write_run(tmp_path / "b", lines[:999:-1])
    reports = (run("report", *runs, "--format", "csv").stdout for runs in (["whole"], ["b", "a"]))
    whole, parts = (sorted(report.splitlines()) for report in reports)
    assert whole == parts and len(whole) > 10


@sanitize
@pytest.mark.parametrize("form", FORMATS)
def test_a_torn_last_line_is_a_warning(run, tmp_path, form):
    write_run(tmp_path / "torn", [trial(1), trial(2)], tail=json.dumps(failure())[:-9])
    done = run("report", "torn", "--format", form)
    assert done.returncode == 0 and re.fullmatch(
        "attnfuzz: warning: .* cut short .*\n", done.stderr
    )
    assert "no fault found" in done.stdout and "FAIL" not in done.stdout


@sanitize
def test_results_that_an_editor_saved_read_merge_and_resume_as_they_did(run, tmp_path):
    fuzz = ["fuzz", "-k", "planted/tail_unmasked", "--seed=1", "nq=1..4", "nk=1..9", "d=8"]
    assert run(*fuzz, "--runs=10", "-o", "clean").returncode == 1
    saved = shutil.copytree(tmp_path / "clean", tmp_path / "saved") / "results.jsonl"
    saved.write_text(saved.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")

    def outcome(name):
        (tmp_path / name).rename(tmp_path / "run")
        commands = [["report", "run"], ["merge", "run", "-o", "merged"], ["compare", "run", "run"]]
        done = [
            run(*command) for command in [*commands, [*fuzz, "--runs=20", "-o", "run", "--resume"]]
        ]
        for folder in "run", "merged":
            shutil.rmtree(tmp_path / folder)
        return [(each.returncode, each.stdout) for each in done]

    clean = outcome("clean")
    assert outcome("saved") == clean and all(text for _, text in clean)


@sanitize
def test_a_later_format_is_refused(refused, tmp_path):
    write_run(tmp_path / "later", [trial()], format=2)
    assert "format 2 need a later attnfuzz" in refused("report", "later")


def test_the_page_stays_under_5_mb_and_says_what_it_leaves_out(run, tmp_path):
    lines = [failure(kernel=f"k{i % 300}", signature=f"s{i}", map=MAP) for i in range(2000)]
    lines += [
        trial(kernel=f"k{i % 300}", us=1 + i, NK=1 + i // 300 % 4, D=1 + i // 1200)
        for i in range(21000)
    ]
    page = run("report", write_run(tmp_path / "many", lines), "--format", "html").stdout
    assert len(page.encode()) < 5e6 and "cut short" in section(page, "findings")
    assert "2000 findings" in page and page.endswith("</html>\n")


@sanitize
def test_a_failure_is_mapped_where_it_lies(run, trials):
    case = ["b=2", "hq=4", "hkv=2", "nq=5", "nk=9", "d=16"]
    assert run("check", "-k", "planted/head_modulo", *case, "-o", "run").returncode == 1
    found = trials("run")[0]["map"]
    assert (found["of"], found["shape"], found["elements"]) == ("out", [2, 4, 5, 16], 640)
    at_the_limit = "k"
    wrong = [min(row) > at_the_limit for row in found["by_head"].split()]
    right = [max(row) <= at_the_limit for row in found["by_head"].split()]
    assert wrong == [False, True, True, False] * 2 == [not x for x in right]
    assert f"over the limit in {found['over']} of the 640" in run("report", "run").stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium")
def test_the_page_in_a_browser(run, made, tmp_path):
    (tmp_path / "report.html").write_text(run("report", made, "--format", "html").stdout)
    command = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    command += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path}/profile"]
    command += ["--dump-dom", shutil.copy(ROOT / "tests/cli/look.html", tmp_path)]
    dumped = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    desktop, phone = json.loads(html.unescape(re.search('id="seen">(.*)</pre>', dumped)[1]))
    assert (desktop["dark"], phone["dark"]) == (False, True)
    for seen in desktop, phone:
        assert [seen[key] for key in ("overflow", "fetched", "active", "broken")] == [0, 0, 0, 0]
        assert seen["contrast"] >= 4.5  # WCAG's least for text
        assert seen["sections"] == ["findings", "overview", "sweeps", "times", "formats", "kernels"]
        assert seen["names"] == ["wrong", "fast", "fine", ODD_NAME]
        for chart in seen["charts"]:
            assert len(chart["axes"]) == 2 and chart["width"] > 280 and not chart["strays"], chart
        titles = {chart["title"].partition(":")[0] for chart in seen["charts"]}
        assert titles >= {"out, by head and query", "Time", "Bias", "Error in ulps"}
        assert titles >= {f"Error against {x}" for x in ("time", "key count", "head size")}


def test_a_long_name_leaves_no_line_of_spaces(run, tmp_path):
    write_run(tmp_path / "long", [trial(kernel="k" * 70)])
    text = run("report", "long").stdout
    assert "k" * 70 in text and not re.search(r" $", text, re.MULTILINE)


def test_the_reference_page_is_what_its_results_make(run):
    folder = ROOT / "reports/reference/run"
    if not folder.exists():
        pytest.skip("a bundle has no reference run")
    made = run("report", folder, "--format", "html").stdout
    assert made.splitlines() == (folder / "report.html").read_text().splitlines()
