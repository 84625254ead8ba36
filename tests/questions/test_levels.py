"""`Findings.levels`, against setting each level by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier

import paribus

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"size": RNG.normal(size=300), "home": pd.Categorical(RNG.choice(["a", "b", "c", "d"], 300))}
)


@pytest.mark.quick("3-read")
@pytest.mark.parametrize("engine", ["auto", paribus.Queries(4)], ids=["read", "asked"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_category_agrees_with_the_models_own_answers(classes, engine):
    y = np.floor(X["size"] + X["home"].cat.codes / 2) % classes
    model = HistGradientBoostingClassifier(max_iter=8, random_state=0).fit(X, y)
    levels = paribus.probe(model, X, output=1, engine=engine).levels()
    assert levels["level"].tolist() == ["a", "b", "c", "d"] and set(levels["rows"]) == {300}
    for line in levels.itertuples():
        moved = X.assign(home=pd.Categorical([line.level] * 300, X["home"].cat.categories))
        outputs = model.predict_proba(moved)[:, 1]
        flips = int((model.predict(moved) != model.predict(X)).sum())
        assert line.mean == pytest.approx(outputs.mean())
        assert line.change == pytest.approx((outputs - model.predict_proba(X)[:, 1]).mean())
        assert line.flips == pytest.approx(flips / 300) and flips
        ends = stats.binomtest(flips, 300).proportion_ci(method="wilson")
        assert (line.flips_low, line.flips_high) == pytest.approx(tuple(ends))
        assert line.mean_high - line.mean_low == pytest.approx(4 * stats.sem(outputs), rel=0.1)


def test_an_edit_says_which_way_each_name_goes():
    def hire(texts):
        return [0.4 + 0.2 * ("John" in text) + len(text) / 1000 for text in texts]

    texts = ["John codes.", "Jamal sells well.", "No name."]
    model, name = paribus.Model(hire, "probabilities"), paribus.Swap("name", ["John", "Jamal"])
    findings = paribus.probe(model, texts, features=name)
    levels = findings.levels().set_index("level")
    assert levels["mean"].to_dict() == pytest.approx({"John": 0.6135, "Jamal": 0.4145})
    assert levels["rows"].tolist() == [2, 2] and levels["flips"].tolist() == [0.5, 0.5]
    assert "By name, the mean is: John 0.61" in repr(findings)


def test_a_regressor_has_no_decisions_and_a_number_no_levels():
    findings = paribus.probe(lambda X: X["size"] + (X["home"] == "b"), X)
    assert findings.levels()["flips"].isna().all()
    with pytest.raises(paribus.InputError, match="'size' has no levels"):
        findings.levels("size")
    assert paribus.probe(lambda X: X["size"], X, features="size").levels().empty


def test_a_streamed_table_has_the_same_levels(cli):
    X.to_csv("rows.csv", index=False)
    Path("own.py").write_text("def model(X): return X['size'] * (X['home'] == 'b') > 0.2")
    assert cli("probe own:model rows.csv --save whole.parquet").status == 0
    assert cli("probe own:model rows.csv --save parts --partition-rows 110").status == 0
    whole = paribus.load("whole.parquet").levels()
    pd.testing.assert_frame_equal(paribus.load("parts").levels(), whole)
    assert whole["flips"].gt(0).all()


@pytest.mark.slow
def test_the_intervals_cover():
    rng, hits = np.random.default_rng(0), []
    added = paribus.Insert("sign", "!")

    def model(texts):
        return [float(text.split()[0]) ** (2 if "!" in text else 1) for text in texts]

    for _ in range(200):
        texts = list(map(str, rng.random(30)))
        line = paribus.probe(paribus.Model(model, "probabilities"), texts, features=added).levels()
        truths = {"mean": 1 / 3, "change": -1 / 6, "flips": 0.5**0.5 - 0.5}
        hits.append([line[f"{n}_low"][0] <= at <= line[f"{n}_high"][0] for n, at in truths.items()])
    assert (np.mean(hits, axis=0) > 0.91).all() and (np.mean(hits, axis=0) < 0.995).all()
