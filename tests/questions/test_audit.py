import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPRegressor

import paribus
from paribus import InputError, Queries, Task, audit
from paribus.questions.audit.statistics import LabelledScores

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 4)), columns=list("abcd"))


def wavy(rows):
    return np.sin(2 * rows["a"]) + rows["b"] * rows["c"]


def lines(scored):
    return scored.to_frame().set_index(["task", "method", "reading"])


@pytest.fixture(scope="module")
def scored():
    trend = paribus.probe(wavy, X).to_frame()["trend"].to_numpy().reshape(X.shape)
    brought = {"truth": trend, "opposite": -trend, "noise": RNG.normal(size=X.shape)}
    return audit(wavy, X, attributions=brought)


def test_the_truth_scores_one_its_opposite_zero_and_noise_a_half(scored):
    signed = lines(scored).xs(("recourse", "signed"), level=["task", "reading"])
    assert signed.loc[["truth", "opposite"], "auc"].tolist() == [1, 0]
    assert signed.loc[["truth", "opposite"], "accuracy"].tolist() == [1, 0]
    assert signed.loc["noise", "auc"] == pytest.approx(0.5, abs=0.04)
    assert signed["verdict"][:3].tolist() == ["above_chance", "below_chance", "inconclusive"]
    assert signed.loc["two_queries", "auc"] > 0.99
    assert (signed["n"] + signed["excluded"] == X.size).all()


def test_misleading_cases_have_replayed_witnesses(scored):
    cases = scored.misleading(4, method="opposite")
    assert len(cases) == 4
    for case in cases.itertuples():
        assert np.sign(case.witness.change) == np.sign(case.trend) == -np.sign(case.attribution)
        np.testing.assert_allclose(wavy(case.witness.inputs), case.witness.outputs)


@pytest.mark.parametrize("kind", ["roc", "accuracy", "cost"])
def test_each_figure_has_both_tasks(scored, kind):
    titles = " ".join(
        axes.get_title(side) for axes in scored.plot(kind).axes for side in ("left", "center")
    )
    assert "does more of a feature raise" in titles.lower()
    assert "does the output depend on a" in titles.lower()


@pytest.mark.slow
def test_intervals_cover_at_their_rate_although_a_rows_cells_go_together():
    rng, rows, trials = np.random.default_rng(0), 100, 1_000
    row, truth_of_auc, covered = np.arange(rows).repeat(4), 0.691462, 0  # Phi(1 / 2)
    for trial in range(trials):
        truth = (rng.random(rows) < 0.5)[row] ^ (rng.random(len(row)) < 0.1)
        score = truth + rng.normal(size=rows)[row] + rng.normal(size=len(row))
        low, high = LabelledScores(truth, score, row, row, row).interval(trial)
        covered += low <= truth_of_auc <= high
    assert covered / trials == pytest.approx(0.95, abs=0.025)


def test_a_constant_per_feature_scores_well_only_when_pooled():
    def model(rows):
        return rows["a"] - rows["b"] + (rows["a"] + rows["b"]) * rows["c"] * 0.8

    line = lines(audit(model, X, methods=[], features=["a", "b"])).loc["recourse", "constant"]
    assert line["auc"].item() > 0.8
    assert line["auc_within"].item() == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_shap_of_a_line_is_right_only_against_its_baseline():
    model = LinearRegression().fit(X, X @ [1, -1, 2, -2])
    table = lines(audit(model, X, methods="shap")).loc["recourse", "shap"]
    assert table.loc["relative", "accuracy"] == 1
    assert table.loc["signed", "auc"] == pytest.approx(0.5, abs=0.08)


def test_one_class_alone_is_undefined():
    table = audit(lambda X: X["a"], X, methods=[Queries(3)], features="a").to_frame()
    assert set(table["verdict"]) == {"undefined"}


def test_frames_and_explanations_are_matched_by_name():
    values = X * [1, -1, 1, 1]
    turned = values.iloc[:, ::-1]
    brought = {
        "array": values.to_numpy(),
        "frame": turned.sample(frac=1, random_state=0),
        "explanation": shap.Explanation(turned.to_numpy(), feature_names=list(turned)),
    }
    table = lines(audit(wavy, X, attributions=brought))["auc"].unstack("method")
    assert (table[list(brought)].nunique(axis=1) == 1).all()
    with pytest.raises(InputError, match="has 5 rows"):
        audit(wavy, X, attributions={"short": values[:5]})


def test_a_task_of_ones_own():
    task = Task(
        "large rise",
        null=lambda lines: lines["rise"] <= 0.5,
        alternative=lambda lines: lines["rise"] > 0.5,
        reading=lambda lines: lines["attribution"] ** 3,
    )
    rise = paribus.probe(wavy, X).to_frame()["rise"].to_numpy().reshape(X.shape)
    line = audit(wavy, X, attributions={"rise": rise}, tasks=task).to_frame().iloc[0]
    assert (line.task, line.auc) == ("large rise", 1)
    assert line.accuracy > 0.99


@pytest.mark.slow
def test_the_default_methods_fit_the_model(risk_model, credit):
    trees = audit(risk_model, credit[0][:120], sample=3)
    assert {"shap", "tree_shap", "tree_shap_path", "lime"} < set(trees.to_frame()["method"])
    assert "Left out ig, gradient, smoothgrad: trees are flat" in " ".join(trees.notes)
    assert "a sample of 3 of 120 rows" in " ".join(trees.notes)
    with pytest.warns(UserWarning, match="converged"):
        network = MLPRegressor(hidden_layer_sizes=[8], max_iter=5, random_state=0).fit(X, wavy(X))
    methods = set(audit(network, X, sample=3).to_frame()["method"])
    assert {"ig", "ig_exact", "gradient", "smoothgrad"} < methods
    assert "tree_shap" not in methods


@pytest.mark.slow
def test_brought_attributions_are_of_the_right_class_and_rows():
    model = LogisticRegression().fit(X, wavy(X) > np.median(wavy(X)))
    rows, options = X[:100], {"schema": X, "background": X[:10], "tasks": "recourse"}

    def explained(column, rows=rows):
        masker = shap.maskers.Independent(X[:10])
        return shap.explainers.Exact(lambda d: model.predict_proba(d)[:, column], masker)(rows)

    own, other = explained(0), explained(1)
    brought = {"array": own.values, "own": own, "other": other}
    scored = audit(model, rows, attributions=brought, output=False, **options)
    table = lines(scored)["auc"].unstack("method").loc["recourse"].loc["relative"]
    assert table[list(brought)].tolist() == pytest.approx([table["array"]] * 3)
    assert table["array"] > 0.95
    assert [note[:21] for note in scored.notes if "turned" in note] == ["attributions['other']"]
    with pytest.warns(paribus.ParibusWarning, match="other rows or classes"):
        audit(model, rows, attributions={"e": explained(1, X[100:200])}, **options)
    made = {"mine": paribus.attribute(model, rows, method="lime", output=False)}
    with pytest.raises(InputError, match="the same output"):
        audit(model, rows, attributions=made, **options)
    with pytest.raises(InputError, match="other rows than X"):
        audit(model, X[100:200], attributions=made, output=False, **options)
