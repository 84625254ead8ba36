"""`reasons` and `review` give the same in partitions as in memory."""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus.cli import reviewing, running

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.integers(0, 30, (250, 3)), columns=list("abc"))
MODEL = DecisionTreeRegressor(min_samples_leaf=4).fit(
    X, X["a"] - X["b"] + _rng.normal(0, 9, len(X))
)
ORDER = _rng.permutation(len(X))
SENT = pd.DataFrame({"id": ORDER, "first": _rng.choice(list("abc"), len(X))})
GIVEN = {
    "by id": SENT.sort_values("id"),
    "in order": SENT[["first"]],
    "a line for each reason": SENT.rename(columns={"first": "feature"})[::-1],
    "by position": pd.DataFrame({"row": X.index, "feature": SENT["first"]}),
}
COMMAND = "m.pkl a.csv --trust-model --id-column id --want above:5 --by sex"


@pytest.fixture(autouse=True)
def files(cli):
    Path("m.pkl").write_bytes(pickle.dumps(MODEL))
    X.assign(id=ORDER, sex=np.where(X["c"] % 3, "f", "m")).to_csv("a.csv", index=False)


def assert_same(a, b):
    pd.testing.assert_frame_equal(
        *(each.to_frame().drop(columns="seconds", errors="ignore") for each in (a, b))
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", [*GIVEN, "tree_shap_path"])
def test_partitions_do_not_change_the_reasons(cli, form):
    GIVEN.get(form, SENT).to_csv("sent.csv", index=False)
    line = f"reasons {COMMAND} --given {'sent.csv' if form in GIVEN else form}"
    once = cli(f"{line} --save once.json --report once.html")
    parts = cli(f"{line} --save out --partition-rows 90 --report out.html")
    assert (once.status, parts.status) == (0, 0), once.err + parts.err
    assert parts.out.startswith(once.out.partition("Note")[0])
    pages = [
        Path(name).read_text().partition("How this was")[0] for name in ("once.html", "out.html")
    ]
    assert pages[0] == pages[1]
    whole, joined = paribus.load("once.json"), paribus.load("out")
    assert_same(whole, joined)
    pd.testing.assert_frame_equal(whole.given(), joined.given())
    pd.testing.assert_frame_equal(whole.summary("sex"), joined.summary("sex"))
    assert whole.explain(200) == joined.explain(200)


@pytest.mark.parametrize(
    ("sent", "remedy"),
    [(SENT[["first"]][:90], "give it the ids"), (SENT.assign(id=ORDER + 1000), "no line for")],
)
def test_given_reasons_that_do_not_fit_a_streamed_table_are_refused(cli, sent, remedy):
    sent.to_csv("sent.csv", index=False)
    run = cli(f"reasons {COMMAND} --given sent.csv --partition-rows 90")
    assert run.status == 2
    assert remedy in " ".join(run.err.split())


@pytest.mark.slow
def test_partitions_do_not_change_a_review_and_it_is_resumed(cli, monkeypatch):
    Path("old.pkl").write_bytes(pickle.dumps(DecisionTreeRegressor(max_depth=2).fit(X, X["a"] - 9)))
    Path("rules.toml").write_text('version = 1\n[[rule]]\nfeature = "a"\nexpect = "flat"')
    line = f"review {COMMAND} --previous old.pkl --rules rules.toml"
    once = cli(f"{line} --save once.json --report once.html")
    monkeypatch.setattr(running, "reference_rows", lambda width: 100)
    monkeypatch.setattr(reviewing, "_PARTITION_CELLS", 1)
    parts = cli(line)
    assert (once.status, parts.status) == (1, 1), once.err + parts.err
    assert parts.out.startswith(once.out.partition("Note")[0])
    whole, joined = paribus.load("once.json"), paribus.load("review-results")
    assert_same(whole, joined)
    assert list(whole.results) == list(joined.results)
    for verb, result in whole.results.items():
        assert_same(result, joined.results[verb])
    pages = [Path(name).read_text() for name in ("once.html", "review.html")]
    assert re.findall("<h[23]>.*", pages[0]) == re.findall("<h[23]>.*", pages[1])
    joined.save("again.json")
    assert_same(paribus.load("again.json").results["reasons"], whole.results["reasons"])

    kept, lost = (Path(f"review-results/reasons/part-00000{at}.parquet") for at in (0, 1))
    written = kept.stat().st_mtime_ns
    lost.unlink()
    with pytest.raises(paribus.InputError, match="lacks a part"):
        paribus.load("review-results")
    assert cli(line).status == 1
    assert kept.stat().st_mtime_ns == written
    assert_same(paribus.load("review-results").results["reasons"], whole.results["reasons"])
    shutil.rmtree("review-results/probe")
    assert cli("probe m.pkl a.csv --trust-model --save review-results/probe").status == 0
    with pytest.raises(paribus.InputError, match="no longer the result that was reviewed"):
        paribus.load("review-results")


@pytest.mark.slow
def test_a_review_runs_on_dask(cli):
    Path("rules.toml").write_text('version = 1\n[[rule]]\nfeature = "a"\nexpect = "flat"')
    line = f"review {COMMAND} --previous m.pkl --rules rules.toml"
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run = cli(f"{line} --save out --partition-rows 130 --scheduler {cluster.scheduler_address}")
    assert run.status == 1, run.err
    own = paribus.reasons(MODEL, X, want=paribus.Above(5)).to_frame()
    assert paribus.load("out").results["reasons"].to_frame()["sentence"].equals(own["sentence"])


def test_a_review_in_one_file_is_not_streamed(cli):
    run = cli(f"review {COMMAND} --save one.json --partition-rows 100")
    assert (run.status, "give --save a folder" in " ".join(run.err.split())) == (2, True)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


@pytest.mark.slow
def test_a_review_is_whole_or_partial_and_takes_in_no_other(cli, monkeypatch):
    Path("other.pkl").write_bytes(pickle.dumps(DecisionTreeRegressor(max_depth=2).fit(X, X["a"])))
    Path("rules.toml").write_text('version = 1\n[[rule]]\nfeature = "a"\nexpect = "flat"')
    line = f"review {COMMAND} --previous m.pkl --save out --partition-rows 130"
    with monkeypatch.context() as patch:
        patch.setattr(reviewing, "thinned", lambda *_: paribus.load("missing.json"))
        assert cli(line).status == 2
    assert [path.name for path in Path().glob("out*")] == ["out.partial"]
    assert cli(line).status == 0
    assert [path.name for path in Path().glob("out*")] == ["out"]
    text = Path("review.html").read_text()
    assert ("earlier run" in text, text.count("does not take")) == (False, 1)
    assert "Hash of the data file" in text and "out/review.parquet" in text

    before = stamps("out")
    run = cli(f"{line.replace('m.pkl', 'other.pkl', 1)} --rules rules.toml")
    assert "out holds a review with another model," in " ".join(run.err.split())
    assert stamps("out") == before
    assert cli(f"{line} --rules rules.toml").status == 1


@pytest.mark.slow
def test_a_method_that_does_not_fit_is_refused_before_any_partition(cli):
    Path("p.pkl").write_bytes(
        pickle.dumps(paribus.Policy(MODEL, approve=paribus.Above(5), decline={"low": "c < 2"}))
    )
    X.iloc[np.argsort(-MODEL.predict(X) * (X["c"] >= 2))].to_csv("sorted.csv", index=False)
    line = "reasons p.pkl sorted.csv --trust-model --want approved --save out --partition-rows 50"
    run = cli(f"{line} --given tree_shap")
    assert "has several parts, as a policy does" in " ".join(run.err.split())
    assert not list(Path().glob("out*"))


@pytest.mark.slow
def test_a_streamed_comparison_names_each_rows_group(cli):
    line = f"compare m.pkl {COMMAND}"
    assert cli(f"{line} --save once.json").status == 0
    assert cli(f"{line} --save out --partition-rows 100").status == 0
    whole, joined = paribus.load("once.json"), paribus.load("out")
    assert_same(whole, joined)
    assert whole.provenance["settings"] == joined.provenance["settings"]
