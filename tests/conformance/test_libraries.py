"""imbalanced-learn, category_encoders, feature-engine, skrub and skorch, against brute force."""

import category_encoders as ce
import numpy as np
import pytest
import skorch
import skrub
import torch
from feature_engine import creation, discretisation, encoding, imputation, outliers, selection
from feature_engine import transformation as transforms
from feature_engine.pipeline import make_pipeline as make_engine_pipeline
from feature_engine.wrappers import SklearnTransformerWrapper
from made import imblearn, predictor, table, target
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from slow import assert_exact
from torch import nn

import paribus

pytestmark = pytest.mark.filterwarnings("ignore")
FLOAT32 = 4e-6
AMOUNTS = ["size", "age", "rate"]


def last(kind):
    forest = RandomForestClassifier(3, max_depth=4, random_state=0)
    return forest if kind == "trees" else LogisticRegression(max_iter=300)


def conforms(model, X, y, steps=True, is_proved=True):
    """Along lines, and for the highest output of all inputs."""
    model.fit(X, target(y, "binary"))
    assert_exact(model, predictor(model), X, rows=4, steps=steps, rounding=FLOAT32)
    if is_proved:
        rule = paribus.Rule(expect="at-most", limit=1.0)
        assert paribus.check(model, X, rule, scope="all", engine="exact", time_limit=1).passed


RESAMPLING = {
    "pipeline": lambda: imblearn().pipeline.make_pipeline(
        StandardScaler(), imblearn().over_sampling.SMOTE(random_state=0), last("trees")
    ),
    "calibrated": lambda: CalibratedClassifierCV(
        imblearn().pipeline.make_pipeline(
            imblearn().under_sampling.RandomUnderSampler(random_state=0), last("trees")
        ),
        cv=2,
    ),
    "forest": lambda: imblearn().ensemble.BalancedRandomForestClassifier(
        3, max_depth=4, random_state=0
    ),
    "bagging": lambda: imblearn().ensemble.BalancedBaggingClassifier(
        DecisionTreeClassifier(max_depth=3), 3, max_features=2, random_state=0
    ),
    "easy": lambda: imblearn().ensemble.EasyEnsembleClassifier(
        2, DecisionTreeClassifier(max_depth=2), random_state=0
    ),
    "boosting": lambda: imblearn().ensemble.RUSBoostClassifier(n_estimators=4, random_state=0),
}


@pytest.mark.quick("bagging")
@pytest.mark.parametrize("name", RESAMPLING)
def test_imbalanced_learn(name):
    conforms(RESAMPLING[name](), *table(missing=False, levels=False))


ENCODERS = """
    BackwardDifference BaseN Binary CatBoost Count Gray Hashing Helmert JamesStein LeaveOneOut
    MEstimate OneHot Ordinal Polynomial Quantile Sum Summary Target WOE
"""


@pytest.mark.quick("WOE")
@pytest.mark.parametrize("name", ENCODERS.split())
def test_category_encoders(name):
    X, y = table()
    X = X.fillna({"size": 0}).astype({"home": object})[["size", "home", "age", "rate"]]
    options = {"max_process": 1} if name == "Hashing" else {}
    encoder = getattr(ce, f"{name}Encoder")(cols=["home"], **options)
    conforms(make_pipeline(encoder, last("line")), X, y, steps=False)


def binned(kind, **settings):
    return lambda: [getattr(discretisation, f"{kind}Discretiser")(variables=AMOUNTS, **settings)]


ENGINE = {
    "weights of bins": lambda: [
        discretisation.EqualFrequencyDiscretiser(AMOUNTS, q=3, return_object=True),
        encoding.WoEEncoder(),
    ],
    "named bins": lambda: [
        discretisation.EqualWidthDiscretiser(AMOUNTS, bins=4, return_boundaries=True),
        encoding.OneHotEncoder(),
    ],
    "geometric": binned("GeometricWidth"),
    "by a tree": binned("DecisionTree", regression=False, scoring="roc_auc"),
    "rare": lambda: [encoding.RareLabelEncoder(0.24, n_categories=2), encoding.MeanEncoder()],
    "capped": lambda: [outliers.Winsorizer("quantiles", "both", 0.1, variables=AMOUNTS)],
    "capped by hand": lambda: [outliers.ArbitraryOutlierCapper({"size": 0.3}, {"age": 30})],
    "curved": lambda: [
        transforms.LogTransformer(["rate"]),
        transforms.YeoJohnsonTransformer(["size"]),
    ],
    "dropped": lambda: [selection.DropFeatures(["age"])],
    "wrapped": lambda: [SklearnTransformerWrapper(StandardScaler(), ["size", "age"])],
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["line", "trees"])
@pytest.mark.parametrize("name", ENGINE)
def test_feature_engine(name, kind):
    X, y = table()
    filling = [
        imputation.AddMissingIndicator(),
        imputation.MeanMedianImputer(variables=["size"]),
        imputation.CategoricalImputer(),
    ]
    steps = [*filling, *ENGINE[name]()]
    if not type(steps[-1]).__name__.endswith("Encoder"):
        steps.append(encoding.CountFrequencyEncoder("frequency"))
    conforms(make_engine_pipeline(*steps, last(kind)), X, y, steps=kind == "trees")


@pytest.mark.quick("RelativeFeatures")
@pytest.mark.parametrize(
    "step",
    [
        creation.RelativeFeatures(["size"], ["rate"], ["div"]),
        creation.MathFeatures(["size", "rate"], "prod"),
        transforms.PowerTransformer(["size", "rate"], exp=2),
        creation.CyclicalFeatures(["size", "rate"]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_column_that_a_step_does_not_touch_keeps_its_guarantee(step):
    X, y = table(missing=False, levels=False)
    X["age"] = X["age"] + np.linspace(0, 1, len(X))
    model = make_pipeline(step, last("trees")).fit(X, target(y, "binary"))
    guarantees = paribus.probe(model, X[:9], schema=X).summary()["guarantee"]
    assert guarantees.tolist() == ["sampled", "exact", "sampled"]


@pytest.mark.slow
def test_a_column_that_seeds_an_imputer_is_sampled_and_the_others_are_not():
    X, y = table(missing=False, levels=False)
    X = X.assign(age=X["age"] + np.linspace(0, 1, len(X)), size=X["size"].mask(X.index % 9 == 0))
    step = imputation.RandomSampleImputer(["size"], random_state=["age"], seed="observation")
    model = make_pipeline(step, last("trees")).fit(X, target(y, "binary"))
    guarantees = paribus.probe(model, X[:4], schema=X).summary()["guarantee"]
    assert guarantees.tolist() == ["sampled", "sampled", "exact"]


SKRUB = {
    "boosting": lambda: skrub.tabular_pipeline(HistGradientBoostingClassifier(max_iter=5)),
    "forest": lambda: skrub.tabular_pipeline(last("trees")),
    "line": lambda: skrub.tabular_pipeline(last("line")),
    "scaled": lambda: make_pipeline(skrub.TableVectorizer(numeric=StandardScaler()), last("trees")),
    "cleaned": lambda: make_pipeline(skrub.Cleaner(), skrub.TableVectorizer(), last("trees")),
    "dropped": lambda: make_pipeline(skrub.DropCols(["home", "age"]), last("trees")),
    "selected": lambda: make_pipeline(skrub.SelectCols(["rate", "size"]), last("trees")),
    "applied to a frame": lambda: make_pipeline(
        skrub.ApplyToCols(StandardScaler(), ["rate", "size"], keep_original=True),
        skrub.DropCols("home"),
        last("trees"),
    ),
    "applied to each": lambda: make_pipeline(
        skrub.ApplyToCols(skrub.ToFloat(), ["age"], keep_original=True),
        skrub.ApplyToCols(skrub.SquashingScaler(), ["size"]),
        skrub.ApplyToCols(OneHotEncoder(sparse_output=False), ["home"]),
        last("trees"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SKRUB)
def test_skrub(name):
    X, y = table()
    conforms(SKRUB[name](), X.astype({"home": object}), y, steps=name != "line")


def layers(outputs, *ending):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, outputs), *ending)


NETS = {
    "logits": (skorch.NeuralNetClassifier, [3], {"criterion": nn.CrossEntropyLoss}, "classes"),
    "shares": (skorch.NeuralNetClassifier, [2, nn.Softmax(dim=1)], {}, "binary"),
    "binary": (skorch.NeuralNetBinaryClassifier, [1], {"threshold": 0.4}, "binary"),
    "value": (skorch.NeuralNetRegressor, [1], {}, "value"),
}


@pytest.mark.quick("binary")
@pytest.mark.parametrize("name", NETS)
def test_skorch(name):
    make, shape, settings, kind = NETS[name]
    frame, y = table(missing=False, levels=False)
    X, y = (frame / frame.std()).to_numpy("float32"), target(y, kind)
    y = y.astype("float32") if name in ("binary", "value") else y
    net = make(layers(*shape), max_epochs=1, verbose=0, train_split=None, **settings)
    net.fit(X, y[:, None] if name == "value" else y)
    state = torch.get_rng_state()
    paribus.probe(net, (frame / frame.std())[:5], engine="exact", schema=frame / frame.std())
    assert net.module_.training and torch.equal(state, torch.get_rng_state())
    assert_exact(net, net.predict_proba, X, rows=3, steps=False, rounding=FLOAT32)
    if name != "value":
        found = paribus.probe(net, X, features=0, scale="decision", output=1, engine="exact")
        np.testing.assert_array_equal(found.to_frame()["prediction"], net.predict(X) == 1)
