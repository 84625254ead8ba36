"""Tree ensembles in ONNX files, against the session's own output."""

import pickle

import numpy as np
import onnx
import pytest
from differential.draws_onnx_trees import ML, booster_to_onnx, columns_to_onnx, model_of, predictor
from onnx import helper
from scipy import special
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from slow import assert_exact

import paribus
from paribus.cli.app import main
from paribus.ir import links
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.network import Network
from paribus.ir.parsed import Composite
from paribus.models.registry import adapt

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(300, 2)), RNG.integers(0, 9, 300)])
Y = np.sin(2 * X[:, 0]) + X[:, 1] + X[:, 2] % 3
X[::7, 0] = np.nan
CREDIT, STATUS = paribus.credit_data()
CREDIT, STATUS = CREDIT[["Income", "Assets", "Amount", "Home", "Job"]][:500], STATUS[:500]
FOREST = RandomForestClassifier(4, max_depth=4, random_state=0)
BOOSTED = GradientBoostingClassifier(n_estimators=20, random_state=0)


def exported(last):
    pytest.importorskip("skl2onnx", exc_type=ImportError)
    text = CREDIT.astype({"Home": object, "Job": object}).fillna({"Home": "", "Job": ""})
    filled = SimpleImputer(missing_values="", strategy="most_frequent")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["Income", "Assets"]),
        (StandardScaler(), ["Amount"]),
        (make_pipeline(filled, OneHotEncoder(sparse_output=False)), ["Home", "Job"]),
    )
    return columns_to_onnx(make_pipeline(columns, last).fit(text, STATUS), text)


def stump(mode="LEQ", split=0.1, source="x", result="y"):
    return helper.make_node(
        "TreeEnsembleRegressor",
        [source],
        [result],
        domain=ML,
        n_targets=1,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0, 0, 0],
        nodes_modes=[f"BRANCH_{mode}", "LEAF", "LEAF"],
        nodes_values=[split, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        target_treeids=[0, 0],
        target_nodeids=[1, 2],
        target_ids=[0, 0],
        target_weights=[1.0, 2.0],
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_a_threshold_lies_at_the_float_where_the_comparison_flips(mode, dtype):
    for split in (0.1, 0.0, -3.0, 2.0):
        model = model_of([stump(mode, split)], dtype, width=1)
        parsed, predict = adapt(model).read(X[:2, :1]), predictor(model)
        cuts = parsed.structure.cuts_of(0)[:, None]
        before = np.nextafter(cuts, -np.inf)
        assert (predict(before) != predict(cuts)).all()
        rows = np.vstack([before, cuts, [[np.nan]]])
        np.testing.assert_array_equal(parsed.structure(rows), predict(rows))


@pytest.mark.quick("0-xgboost")
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_boosters_are_forests_with_named_links(library, classes):
    pytest.importorskip("onnxmltools", exc_type=ImportError)
    y = np.digitize(Y, [1, 2][: classes - 1]) if classes else Y
    model = booster_to_onnx(library, "Classifier" if classes else "Regressor", X, y)
    parsed = adapt(model).read(X)
    assert isinstance(parsed.structure, Forest)
    assert set(parsed.links.values()) <= {links.identity, links.sigmoid, links.softmax}
    options, predict = {"output": 1} if classes else {}, predictor(model)
    assert_exact(model, lambda x: predict(x)[:, min(classes, 1)], X, rounding=2e-6, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("last", "form"),
    [
        (BOOSTED, Forest),
        (FOREST, Forest),
        (CalibratedClassifierCV(FOREST, cv=2), Composite),
        (CalibratedClassifierCV(FOREST, cv=2, method="isotonic"), StepFunction),
        (LogisticRegression(), Network),
    ],
)
def test_a_pipeline_with_imputers_and_one_hot_encoding(last, form):
    model = exported(last)
    assert isinstance(adapt(model).read(CREDIT).structure, form)
    assert_exact(model, predictor(model), CREDIT, steps=form is not Network, rounding=2e-6)


@pytest.mark.slow
def test_levels_margins_and_pickling():
    model = exported(BOOSTED)
    adapter, predict = adapt(model), predictor(model)
    assert adapter.levels(True)[4] == ("fixed", "freelance", "others", "partime")
    parsed = pickle.loads(pickle.dumps(adapter.read(CREDIT)))
    own = parsed.scores(CREDIT.copy, "probability")
    np.testing.assert_allclose(own, predict(CREDIT)[:, 1:], atol=1e-6)

    def margin(rows):
        return special.logit(predict(rows)[:, 1].astype(float))

    assert_exact(model, margin, CREDIT, rounding=1e-5, scale="raw")


@pytest.mark.slow
def test_recourse_and_check_agree_with_a_sweep():
    model = exported(BOOSTED)
    predict, rows = predictor(model), CREDIT[:40]
    amounts = np.arange(CREDIT["Amount"].min(), CREDIT["Amount"].max() + 1)
    swept = rows.loc[rows.index.repeat(len(amounts))].assign(Amount=np.tile(amounts, len(rows)))
    good = predict(swept)[:, 1].reshape(len(rows), -1)
    plans = paribus.recourse(model, rows, want="good", features=["Amount"], schema=CREDIT)
    table = plans.to_frame()
    impossible = set(table["row"][table["status"] == "impossible"])
    assert impossible == set(np.flatnonzero(good.max(axis=1) <= 0.5))
    rule = paribus.Rule("Amount", "never-increases")
    (line,) = paribus.check(model, rows, [rule], schema=CREDIT).to_frame().itertuples()
    assert (good - np.minimum.accumulate(good, axis=1)).max() > 1e-3
    assert (line.status, line.guarantee) == ("failed", "exact")


def test_the_command_line(tmp_path, capsys):
    onnx.save(exported(BOOSTED), tmp_path / "model.onnx")
    CREDIT.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["probe", str(tmp_path / "model.onnx"), str(tmp_path / "rows.csv")])
    shown = capsys.readouterr().out
    assert "exact" in shown
    assert "sampled" not in shown


@pytest.mark.parametrize("split", [0.1, np.inf])
def test_a_feature_without_a_bound(split):
    scaler = helper.make_node("Scaler", ["x"], ["t"], domain=ML, offset=[0.0], scale=[2.0])
    model, rows = model_of([scaler, stump("LEQ", split, "t")], width=1), -np.abs(X[:9, 1:2])
    schema = paribus.Schema.infer(rows).edit(0, low=-5, high=np.inf)
    table = paribus.recourse(model, rows, want=paribus.Above(1.5), schema=schema).to_frame()
    assert set(table["guarantee"]) == {"exact"}
    assert (table["status"] == "impossible").all() == (split == np.inf)


REFUSED = {
    "Abs": [helper.make_node("Abs", ["x"], ["t"]), stump(source="t")],
    "Sin": [helper.make_node("Sin", ["x"], ["t"]), stump(source="t")],
    "Imputer": [
        helper.make_node(
            "Imputer", ["x"], ["t"], domain=ML, imputed_value_floats=[1.0], replaced_value_float=0.0
        ),
        stump(source="t"),
    ],
    "beside its trees": [stump(result="t"), helper.make_node("Add", ["t", "x"], ["y"])],
}


@pytest.mark.parametrize("why", REFUSED)
def test_what_is_not_known_is_refused(why):
    with pytest.raises(paribus.NotExactError, match=why):
        paribus.probe(model_of(REFUSED[why], width=1), X[:9, 1:2], engine="exact")


def test_a_tail_that_mixes_rows_is_refused():
    mean = helper.make_node("ReduceMean", ["t"], ["mean"], axes=[0])
    nodes = [stump(result="t"), mean, helper.make_node("Sub", ["t", "mean"], ["y"])]
    with pytest.raises(paribus.NotExactError, match="mixes the rows"):
        adapt(model_of(nodes, width=1)).read(X[:9, 1:2])
