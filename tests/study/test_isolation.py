"""The caller's data, model and process are left as they were."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from made import prepared, table, target
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from xgboost import XGBClassifier

import paribus
from paribus.core.isolation import isolated, muted
from paribus.models.registry import adapt

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, VALUES = table(missing=False, levels=False)
X, Y = X.astype(float), target(VALUES, "binary")


@pytest.mark.slow
@pytest.mark.parametrize("form", [lambda X: X, np.array, sparse.csr_matrix, pl.from_pandas])
def test_a_step_that_works_in_place_gets_a_copy(form):
    model = make_pipeline(MaxAbsScaler(copy=False), LogisticRegression()).fit(form(X.copy()), Y)
    rows = form(X.copy())
    first = rows.columns[0] if hasattr(rows, "columns") else 0
    paribus.probe(model, rows, schema=rows, engine="exact").witness(0, first)
    paribus.recourse(model, rows, want=1)
    paribus.check(model, rows, paribus.Rule(first, "flat"))
    np.testing.assert_array_equal(rows.toarray() if sparse.issparse(rows) else rows, X)


@pytest.mark.slow
def test_overlapping_calls_leave_the_warning_filters_alone():
    model = make_pipeline(MaxAbsScaler(), LogisticRegression()).fit(X, Y)
    paribus.probe(model, X)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: paribus.probe(model, X).curve(0, "age"), range(24)))
    assert warnings.filters == before


def test_one_thread_s_silence_does_not_reach_another():
    @isolated
    def both():
        with muted(), ThreadPoolExecutor(1) as pool:
            warnings.warn("mine", stacklevel=1)
            pool.submit(warnings.warn, "theirs").result()

    with pytest.warns(UserWarning) as caught:
        both()
    assert [str(each.message) for each in caught] == ["theirs"]


MODELS = [
    RandomForestClassifier(3),
    HistGradientBoostingClassifier(max_iter=3),
    MLPClassifier(4, max_iter=3),
    XGBClassifier(n_estimators=3),
    CatBoostClassifier(3, verbose=0, allow_writing_files=False),
    CalibratedClassifierCV(LGBMClassifier(n_estimators=3, verbose=-1), cv=2),
    CalibratedClassifierCV(XGBClassifier(n_estimators=3), cv=2),
]


@pytest.mark.quick("RandomForestClassifier")
@pytest.mark.parametrize("last", MODELS, ids=lambda model: type(model).__name__)
def test_a_hash_follows_the_model_through_use_and_saving(last, tmp_path):
    X, y = table()
    model = prepared(last).fit(X, target(y, "binary"))
    before = adapt(model).digest()
    joblib.dump(model, tmp_path / "model")
    for each in (model, joblib.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert paribus.probe(each, X, features="age").provenance["model_hash"] == before
    assert adapt(model.fit(X, y > 0)).digest() not in (before, None)


def test_a_function_s_hash_covers_what_it_closes_over():
    def shifted(by):
        return lambda rows: rows + by

    hashes = [adapt(shifted(by)).digest() for by in (1, 1, 2, (each for each in "a"))]
    assert hashes[0] == hashes[1] != hashes[2]
    assert hashes[3] is None
