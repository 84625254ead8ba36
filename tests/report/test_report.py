"""Pages in a real browser."""

import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

import paribus

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = "gpu quic background-networking component-update sync"


def browse(page, *flags):
    if BROWSER is None:
        pytest.skip("Chromium is not installed")
    command = [
        BROWSER,
        "--headless",
        "--no-first-run",
        f"--user-data-dir={page.parent / 'profile'}",
    ]
    command += [f"--disable-{feature}" for feature in QUIET.split()]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return subprocess.check_output([*command, *flags, page.as_uri()], text=True, timeout=120)


@pytest.mark.slow
def test_the_demo_tells_its_story_on_a_page_that_needs_nothing_and_prints(cli, tmp_path):
    run = cli("demo --report demo.html")
    assert run.status == 0, run.err
    for words in ("4,454 real loan applications", "SHAP's sign misleads", "tree_shap", "twin"):
        assert words in " ".join(run.out.split())
    page = browse(tmp_path / "demo.html", "--dump-dom")
    assert page.count("<svg") >= 6
    assert "<script" not in page
    assert not re.search(r"""(src|href)=["'](?!#|data:)|url\((?!#)|@import""", page)
    browse(tmp_path / "demo.html", f"--print-to-pdf={tmp_path / 'demo.pdf'}")
    assert 3 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "demo.pdf").read_bytes())) <= 12


def test_users_text_stays_text(tmp_path):
    name = r"<script>document.title='run'</script> $\frac$"
    X = pd.DataFrame({name: range(100), "level": ["<img src=x>", "$^$"] * 50})
    found = paribus.probe(lambda X: X[name] + 9 * (X["level"] == "$^$"), X)
    found.report(tmp_path / "a.html")
    page = browse(tmp_path / "a.html", "--dump-dom")
    assert "&lt;script&gt;document.title" in page
    assert not re.search("<script|<img", page + found._repr_html_())


def test_a_check_draws_the_worst_case_of_each_broken_rule(risk_model, credit, tmp_path):
    rules = [
        paribus.Rule("Income", "flat", name="first"),
        paribus.Rule("Home", "flat", name="second"),
        paribus.Rule("Age", "flat", name="third", tolerance=1),
    ]
    paribus.check(risk_model, credit[0][:200], rules).report(tmp_path / "a.html")
    drawing = (tmp_path / "a.html").read_text().partition("<svg")[2]
    assert re.findall(r"(\w+) \(row \d+\)", drawing) == ["first", "second"]
