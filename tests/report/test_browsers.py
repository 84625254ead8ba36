"""Pages in real browsers, on a phone and on a desk, in both themes."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor

import paribus

QUIET = "gpu quic background-networking component-update sync"
PREFERENCES = {
    "browser.dom.window.dump.enabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "app.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}
MEASURE = """
function measure(frame) {
  const page = frame.contentDocument, all = (css) => [...page.querySelectorAll(css)];
  const style = (node) => frame.contentWindow.getComputedStyle(node);
  const light = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce((a, b) => a + +b, 0) / 765;
  const paper = light(style(page.body).backgroundColor), texts = all("svg text");
  const size = (text) => parseFloat(style(text).fontSize) * text.ownerSVGElement.getScreenCTM().a;
  const found = JSON.stringify({
    smallest: Math.min(...texts.map(size)),
    contrast: Math.min(...texts.map((text) => Math.abs(light(style(text).fill) - paper))),
    overflow: Math.max(...all("html, .scroll, .panels").map((e) => e.scrollWidth - e.clientWidth)),
    paper: paper,
    clipped: all("clipPath > *").some((shape) => style(shape).visibility != "visible"),
    unused: Math.max(...all(".panels").map((row) => 1 - [...row.querySelectorAll("svg")]
      .filter((svg) => style(svg).visibility == "visible")
      .reduce((sum, svg) => sum + svg.getBoundingClientRect().width, 0) / row.clientWidth)),
  });
  document.title = `MEASURED${found}`;
  if (window.dump) dump(`${document.title}\\n`);
}
"""


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"no {names[0]}")


def chromium(page, *flags, dark=False):
    command = [installed("chromium", "chromium-browser"), "--headless", "--no-first-run"]
    command += [f"--user-data-dir={page.parent / 'profile'}"]
    command += [f"--disable-{feature}" for feature in QUIET.split()]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += ["--blink-settings=preferredColorScheme=0"] * dark
    command += flags or ["--dump-dom"]
    return subprocess.check_output([*command, page.as_uri()], text=True, timeout=120)


def firefox(page, dark):
    (profile := page.parent / "fox").mkdir(exist_ok=True)
    settings = PREFERENCES | {"ui.systemUsesDarkTheme": int(dark)}
    lines = (f"user_pref({json.dumps(key)}, {json.dumps(to)});\n" for key, to in settings.items())
    (profile / "user.js").write_text("".join(lines))
    command = [installed("firefox", "firefox-esr"), "--headless", "--profile", profile]
    command += ["--screenshot", page.with_suffix(".png"), page.as_uri()]
    home = os.environ | {"HOME": str(profile)}
    return subprocess.check_output(command, text=True, timeout=120, env=home)


@pytest.fixture(scope="module")
def wide_review(tmp_path_factory):
    """It holds the pages of six verbs, for a model with many long names."""
    rng, stem = np.random.default_rng(0), "bureau_months_since_last_delinquency_revolving_"
    X = pd.DataFrame(rng.integers(0, 20, (120, 34))).add_prefix(stem)
    X[f"{stem}kind"] = pd.Categorical(rng.choice([f"{stem}{at}" for at in "abc"], len(X)))
    y = np.sin(X.iloc[:, :34] / 3).sum(axis=1) + 4 * X.iloc[:, -1].cat.codes
    small = {"num_leaves": 4, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
    old, new = (LGBMRegressor(n_estimators=n, **small).fit(X, y) for n in (3, 12))
    rules = [paribus.Rule(X.columns[-1], "flat"), paribus.Rule(expect="at-most", limit=1)]
    keys = {"rules": rules, "previous": old, "by": X.columns[-1], "time_limit": 1}
    path = tmp_path_factory.mktemp("wide") / "review.html"
    paribus.review(new, X, want=paribus.Above(y.mean()), **keys).report(path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(("width", "dark"), [(360, True), (1024, False)])
@pytest.mark.parametrize("browser", [chromium, firefox])
def test_charts_are_legible_and_nothing_leaves_the_page(
    wide_review, tmp_path, browser, width, dark
):
    (tmp_path / "frame.html").write_text(
        f'<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        f'<script>{MEASURE}</script><iframe width="{width}" height="99999" onload="measure(this)" '
        f'srcdoc="{html.escape(wide_review.read_text())}"></iframe>'
    )
    found = json.loads(
        re.search(r'MEASURED(\{".*?\})', browser(tmp_path / "frame.html", dark=dark))[1]
    )
    assert (found["paper"] < 0.5) == dark
    assert found["smallest"] >= 10
    assert found["contrast"] > 0.6
    assert found["overflow"] <= 1
    assert found["unused"] < 0.15
    assert not found["clipped"]  # Charts share these shapes, and a hidden one would empty them.


@pytest.mark.slow
def test_a_review_prints_to_a4(wide_review, tmp_path):
    chromium(wide_review, f"--print-to-pdf={tmp_path / 'review.pdf'}")
    sizes = re.findall(rb"/MediaBox \[0 0 (\d+)\S* (\d+)", (tmp_path / "review.pdf").read_bytes())
    assert set(sizes) == {(b"594", b"841")}
    assert 8 <= len(sizes) <= 25


@pytest.mark.slow
def test_the_demo_tells_its_story_on_a_page_that_needs_nothing_and_prints(cli, tmp_path):
    run = cli("demo --report demo.html")
    assert run.status == 0, run.err
    story = " ".join(run.out.split())
    for words in ("4,454 real loan applications", "SHAP's sign misleads", "tree_shap", "twin"):
        assert words in story
    assert "Not always" in story[:100]
    assert f"in both: {re.search(r'their income [+]([0-9.]+)', story)[1]} for Income" in story
    page = chromium(tmp_path / "demo.html")
    assert page.count("<svg") >= 6
    assert "<script" not in page
    assert not re.search(r"""(src|href)=["'](?!#|data:)|url\((?!#)|@import""", page)
    chromium(tmp_path / "demo.html", f"--print-to-pdf={tmp_path / 'demo.pdf'}")
    assert 3 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "demo.pdf").read_bytes())) <= 12


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["probe", pytest.param("review", marks=pytest.mark.slow)])
def test_users_text_stays_text(tmp_path, verb):
    name = r"<script>document.title='run'</script> $\frac$"
    X = pd.DataFrame({name: range(100), "level": ["<img src=x>", "$^$"] * 50})
    X.index = [f'"><img src={at}>' for at in range(100)]
    keys = {"want": paribus.Above(50), "by": name, "rules": paribus.Rule(name, "flat")}
    found = getattr(paribus, verb)(
        lambda X: X[name] + 9 * (X["level"] == "$^$"), X, **keys if verb == "review" else {}
    )
    found.report(tmp_path / "a.html")
    page = chromium(tmp_path / "a.html")
    assert "&lt;script&gt;document.title" in page
    assert not re.search("<script|<img", page + found._repr_html_())
