"""`reasons` and `review` give the same in partitions as in memory."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import paribus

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
    pd.testing.assert_frame_equal(a.to_frame(), b.to_frame())


@pytest.mark.quick("by id")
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
