"""Each page answers its reader's question, and says what it leaves out."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import Above, Below, Rule
from paribus.report import listings

pytestmark = pytest.mark.filterwarnings("ignore:.*inferred from only")


@pytest.fixture
def page(tmp_path):
    def text(result, **options):
        result.report(tmp_path / "page.html", **options)
        return html.unescape((tmp_path / "page.html").read_text())

    return text


def steps(rows=120):
    """The output rises with x, but for a drop of 7 at 60."""
    X = pd.DataFrame({"x": np.arange(rows) % 120, "year": 2015 + np.arange(rows) % 4})
    X.index = [f"case-{at:06}" for at in range(rows)]
    return DecisionTreeRegressor().fit(X.assign(year=0), X["x"] - 8 * (X["x"] >= 60)), X


VERBS = {
    "probe": paribus.probe,
    "recourse": lambda *both: paribus.recourse(*both, want=Above(200)),
    "plans": lambda *both: paribus.recourse(*both, want=Above(100), max_changes=2, options=2),
    "reasons": lambda *both: paribus.reasons(*both, want=Above(200)),
    "compare": lambda model, X: paribus.compare(model, lambda X: X["x"], X, cutoff=50),
}


@pytest.mark.slow
@pytest.mark.parametrize("verb", VERBS)
def test_every_row_is_listed_in_whatever_form_fits_or_the_cut_is_named(page, verb, monkeypatch):
    model, X = steps()
    result = VERBS[verb](model, X)
    for room in (listings.ROOM, 7_500):
        monkeypatch.setattr(listings, "ROOM", room)
        assert set(re.findall(r"case-\d+", page(result))) == set(X.index)
    monkeypatch.setattr(listings, "ROOM", 1_000)
    assert re.search(r"leaves out \d+ rows. A saved result has them all", page(result))


@pytest.mark.slow
@pytest.mark.parametrize("verb", VERBS)
def test_a_page_for_100_000_rows_has_them_all_in_under_10_mb(page, verb):
    model, X = steps(100_000)
    text = page(VERBS[verb](model, X))
    assert len(text.encode()) < 10_000_000
    assert len(set(re.findall(r"case-\d+", text))) == len(X)


def test_a_reversal_has_its_size_and_its_rows(page):
    text = page(paribus.probe(*steps(), features="x", delta=3, tolerance=0.5))
    assert "more x usually raises it, but lowers it by 7 for row 57 (case-000057)" in text
    assert re.findall(r"row (\d+) .* 1 reversal: x 7", text) == list(map(str, range(57, 63)))


@pytest.mark.slow
@pytest.mark.parametrize(("count", "cut"), [(8, False), (60, True)])
def test_a_chart_of_levels_keeps_the_extremes(page, count, cut):
    X = pd.DataFrame({"kind": pd.Categorical([f"k{at:02}" for at in range(count)] * 5)})
    found = paribus.probe(lambda X: 0.21 + 0.68 * (X["kind"] == "k05"), X[:1], schema=X)
    drawing = page(found).partition("Response curves")[2]
    assert "'k05'" in drawing
    assert ("Not drawn: 51 levels" in drawing) == cut


@pytest.mark.slow
def test_a_check_has_its_failures_first_and_draws_them_all(page):
    rules = [Rule("year", "flat", name="kept")]
    rules += [
        Rule("x", "flat", name=f"r{at}", tolerance=at, where={"year": 2015}) for at in range(36)
    ]
    text = page(paribus.check(*steps(), rules))
    assert re.findall(r"<strong[^>]*>(\w+):", text) == ["FAILED"] * 36 + ["PASSED"]
    assert len(set(re.findall(r"(r\d+) \(row \d+\)", text.partition("<svg")[2]))) == 36
    assert "by more than 35 with x, among rows where year is 2015" in text


def test_long_names_stay_distinct_and_the_largest_come_first():
    stem = "applicant_bureau_" * 6
    X = pd.DataFrame(2 * np.eye(40), columns=[f"{stem}{at:02}{stem}" for at in range(40)])
    figure = paribus.probe(lambda X: X @ np.arange(40), X).plot()
    labels = [each.get_text().replace("\n", "") for each in figure.axes[0].get_yticklabels()]
    assert len(set(labels)) == 30
    assert "39" in labels[0]
    assert "of 40" in figure.get_suptitle()


def test_groups_are_named_binned_and_without_commas(page):
    result = VERBS["plans"](*steps())
    assert "one value of year" in (text := page(result, by="year"))
    assert re.findall(r'"group">(.*?)<', text) == ["2015", "2016", "2017", "2018"] * 2
    assert "2,01" not in text
    assert "one range of x" in (text := page(result, by="x"))
    assert re.findall(r'"group">(.*?)<', text)[:5:4] == ["0 to 23", "96 to 119"]


def test_rounding_never_crosses_a_cutoff(page):
    X = pd.DataFrame({"x": [0, 1] * 50})

    def model(X):
        return 0.29996 + X["x"] * 0.00008

    text = paribus.recourse(model, X, want=Below(0.3)).explain(1)
    assert all(each in text for each in ("is 0.30004", "gives 0.29996"))
    assert "is 0.30004" in paribus.reasons(model, X, want=Below(0.3)).explain(1)


@pytest.mark.slow
def test_an_audit_sums_up_every_method_and_keeps_its_cases(page, risk_model, credit, tmp_path):
    scored = paribus.audit(
        risk_model, credit[0][:100], methods=["tree_shap_path", "lime"], sample=8
    )
    scored.save(tmp_path / "audit.json")
    text = page(paribus.load(tmp_path / "audit.json"))
    assert all(f"{name}, read by its sign, is right" in text for name in ("paths)", "lime"))
    assert "The most misleading cases" in text


def test_a_twin_is_explained_and_its_row_named(page):
    model, X = steps()
    text = page(paribus.forge(model, X[30:31], "x", background=X, shape="decreasing"))
    assert "A twin is a copy of the model" in text
    assert "row case-000030" in text


@pytest.mark.quick("probe")
@pytest.mark.parametrize("command", ["probe", "recourse --want above:100", "check --rules r.toml"])
def test_streamed_and_loaded_results_keep_their_examples(cli, tmp_path, page, command):
    import joblib

    model, X = steps()
    joblib.dump(model, "model.joblib")
    X.to_parquet("rows.parquet")
    (tmp_path / "r.toml").write_text('version = 2\n[[rule]]\nfeature = "x"\nexpect = "flat"')
    run = f"{command} model.joblib rows.parquet --trust-model --report"
    cli(f"{run} whole.html --save whole.json")
    cli(f"{run} parts.html --save parts --partition-rows 50")
    cli(f"{run} unsaved.html --partition-rows 50")
    texts = [(tmp_path / f"{name}.html").read_text() for name in ("whole", "parts", "unsaved")]
    texts += [page(paribus.load(name)) for name in ("whole.json", "parts")]
    shown = [(each.count("<svg"), set(re.findall(r"case-\d+", each))) for each in texts]
    assert shown[0][1]
    assert shown == shown[:1] * 5


@pytest.mark.slow
def test_a_check_draws_the_worst_case_of_each_broken_rule(risk_model, credit, tmp_path):
    rules = [
        paribus.Rule("Income", "flat", name="first"),
        paribus.Rule("Home", "flat", name="second"),
        paribus.Rule("Age", "flat", name="third", tolerance=1),
    ]
    paribus.check(risk_model, credit[0][:200], rules).report(tmp_path / "a.html")
    drawing = (tmp_path / "a.html").read_text().partition("<svg")[2]
    titles = re.findall(r"(\w+) \(row \d+\)", drawing)
    assert titles == ["first", "first", "second", "second"]  # For a desk, and for a phone.
