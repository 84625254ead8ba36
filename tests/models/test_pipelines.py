"""Pipelines are answered in the user's columns, and exactly only where that is true."""

import lightgbm
import numpy as np
import pytest
import xgboost
from made import predictor, prepared, table, target
from sklearn import ensemble
from sklearn import preprocessing as prep
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor
from slow import assert_exact, moved

import paribus

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NUMBERS = ["size", "age", "rate"]


def bins(encode):
    return prep.KBinsDiscretizer(4, encode=encode, strategy="uniform")


STEPS = {
    "standard": prep.StandardScaler(),
    "min-max": prep.MinMaxScaler(clip=True),
    "max-abs": prep.MaxAbsScaler(),
    "robust": prep.RobustScaler(),
    "quantile": prep.QuantileTransformer(n_quantiles=20),
    "power": prep.PowerTransformer(),
    "arcsinh": prep.FunctionTransformer(np.arcsinh),
    "ordinal bins": bins("ordinal"),
    "one-hot bins": bins("onehot"),
    "binarizer": prep.Binarizer(threshold=0.5),
    "selection": SelectKBest(f_regression, k=2),
    "passthrough": "passthrough",
    "union": make_union(prep.StandardScaler(), bins("onehot-dense")),
}
FINALS = {
    "trees": lambda: ensemble.RandomForestRegressor(4, max_depth=5, random_state=0),
    "network": lambda: MLPRegressor(hidden_layer_sizes=8, max_iter=20, random_state=0),
}


@pytest.mark.slow
@pytest.mark.parametrize("final", FINALS)
@pytest.mark.parametrize("step", STEPS)
def test_per_column_steps(step, final):
    X, y = table()
    numbers = make_pipeline(SimpleImputer(add_indicator=True), STEPS[step])
    columns = make_column_transformer((numbers, NUMBERS), (prep.OneHotEncoder(), ["home"]))
    model = make_pipeline(columns, FINALS[final]()).fit(X, y)
    assert_exact(model, model.predict, X, rows=4, steps=final == "trees", rounding=1e-6, near=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "encoder", [prep.OrdinalEncoder(), prep.TargetEncoder(), prep.OneHotEncoder(min_frequency=70)]
)
def test_encoders_with_a_remainder_and_frames_inside(encoder):
    X, y = table()
    dense = (
        encoder.set_params(sparse_output=False) if hasattr(encoder, "sparse_output") else encoder
    )
    columns = make_column_transformer((dense, ["home"]), remainder="passthrough")
    model = make_pipeline(columns, lightgbm.LGBMRegressor(n_estimators=8, verbose=-1))
    model.set_output(transform="pandas").fit(X, y)
    assert_exact(model, model.predict, X)


def test_a_column_used_twice_and_a_falling_weight():
    X, y = table(missing=False)
    branches = [
        ("a", prep.StandardScaler(), NUMBERS),
        ("b", prep.FunctionTransformer(np.log), ["rate"]),
    ]
    columns = ColumnTransformer(branches, transformer_weights={"a": -2.0})
    model = make_pipeline(columns, DecisionTreeRegressor(random_state=0)).fit(X, y)
    assert_exact(model, model.predict, X)


def test_a_sparse_zero_is_a_blank_to_xgboost():
    X, y = table(missing=False)
    columns = make_column_transformer(
        (prep.OneHotEncoder(), ["home"]), remainder="passthrough", sparse_threshold=1
    )
    model = make_pipeline(columns, xgboost.XGBRegressor(n_estimators=8)).fit(X, y)
    assert_exact(model, model.predict, X, rounding=2e-6, radius=2)


@pytest.mark.slow
def test_a_search_object():
    X, y = table()
    grid = {"decisiontreeregressor__max_depth": [2, 5]}
    model = GridSearchCV(prepared(DecisionTreeRegressor()), grid, cv=2).fit(X, y)
    assert_exact(model, model.predict, X)


class Shifted(DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X) + (np.abs(np.asarray(X)[:, 0] - 0.123) < 1e-6)


UNREAD = {
    "PolynomialFeatures": (make_pipeline(prep.PolynomialFeatures(), Ridge()), "value"),
    "KNNImputer": (make_pipeline(KNNImputer(), Ridge()), "value"),
    "init": (ensemble.GradientBoostingRegressor(n_estimators=3, init=Ridge()), "value"),
    "Shifted": (Shifted(), "value"),
}


@pytest.mark.parametrize("reason", UNREAD)
def test_everything_else_is_asked_and_says_why(reason):
    X, y = table(missing=False, levels=False)
    model, kind = UNREAD[reason]
    model.fit(X, target(y, kind))
    found = paribus.probe(model, X[:4], schema=X)
    guarantees = found.summary().set_index("feature")["guarantee"].to_dict()
    assert guarantees == {"size": "sampled", "age": "exact", "rate": "sampled"}
    assert reason in " ".join(found.notes)
    curve = found.curve(0, "size")
    own = predictor(model)(moved(X, [0] * len(curve), "size", curve["value"]))
    np.testing.assert_allclose(curve["prediction"], own.reshape(len(curve), -1)[:, -1], atol=1e-5)
    with pytest.raises(paribus.NotExactError, match=reason):
        paribus.probe(model, X[:4], schema=X, engine="exact")


def test_a_derived_column_does_not_cost_the_others_their_guarantee():
    X, y = table(missing=False)
    columns = make_column_transformer((PCA(1), ["age", "rate"]), (prep.StandardScaler(), ["size"]))
    model = make_pipeline(columns, DecisionTreeRegressor(random_state=0)).fit(X, y)
    guarantees = paribus.probe(model, X).summary().set_index("feature")["guarantee"]
    assert guarantees.to_dict() == {
        "size": "exact",
        "age": "exact",
        "rate": "sampled",
        "home": "exact",
    }
    assert_exact(model, model.predict, X, features=["size", "age", "home"])


def test_the_self_check_refutes_a_wrong_reading(monkeypatch):
    X, y = table(missing=False, levels=False)
    model = DecisionTreeRegressor(random_state=0).fit(X, y)
    monkeypatch.setattr("paribus.models.sklearn.tree_models.cut_through_float32", lambda cuts: cuts)
    with pytest.warns(paribus.ParibusWarning, match="self-check failed"):
        found = paribus.probe(model, X, features="size")
    assert set(found.to_frame()["guarantee"]) == {"sampled"}
