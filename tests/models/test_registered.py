"""`register`, and the entry points of packages."""

import numpy as np
import pytest
from made import table, target
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from slow import assert_exact

import paribus
from paribus.models import registered

X, Y = table(rows=600, missing=False, levels=False)
X = X.astype(float) + np.linspace(0, 0.1, len(X))[:, None]
LABELS = target(Y, "binary")
TREES = GradientBoostingClassifier(n_estimators=5, max_depth=2).fit(X, LABELS)
BELOW_ONE = paribus.Rule(expect="at-most", limit=1.0)


@pytest.fixture(autouse=True)
def _forgotten(monkeypatch):
    monkeypatch.setattr(registered, "_CONVERTERS", {})


class Scorer:
    def __init__(self, inner=TREES):
        self.inner = inner

    def predict_proba(self, rows):
        return self.inner.predict_proba(rows)


class Risk(Scorer):
    predict_proba = property()  # It has none.

    def __call__(self, rows):
        return self.inner.predict_proba(rows)[:, 1]


def guarantees(model, rows=X[:20], **options):
    return set(paribus.probe(model, rows, schema=X, **options).summary()["guarantee"])


@pytest.mark.quick("True-Scorer", "False-Risk")
@pytest.mark.parametrize("kind", [Scorer, Risk])
@pytest.mark.parametrize("is_trees", [True, False])
def test_a_registered_model_is_exact_on_rows_and_over_regions(kind, is_trees):
    model = kind(TREES if is_trees else LogisticRegression().fit(X, LABELS))
    assert "paribus.register" in " ".join(paribus.probe(model, X[:5], schema=X).notes)
    paribus.register(kind, lambda own: own.inner)
    assert_exact(model, model.inner.predict_proba, X, steps=is_trees, rows=3)
    assert paribus.check(model, X, BELOW_ONE, scope="all", engine="exact").passed
    assert guarantees(model, X[:20].assign(other=1.5).iloc[:, ::-1]) == {"exact"}


@pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
@pytest.mark.quick("far from the rows")
@pytest.mark.parametrize("where", ["everywhere", "far from the rows", "on one row of the schema"])
def test_an_equivalent_that_differs_proves_nothing(where):
    class Overridden(Scorer):
        def predict_proba(self, rows):
            size = rows["size"].to_numpy()
            differs = {
                "everywhere": size == size,
                "far from the rows": (size > 2.3) & (size < 2.32),
                "on one row of the schema": size == X["size"][400],
            }[where]
            return np.where(differs[:, None], [0.01, 0.99], super().predict_proba(rows))

    paribus.register(Overridden, lambda own: own.inner)
    found = paribus.probe(Overridden(), X[:5], schema=X).to_frame()
    assert set(found["guarantee"]) == {"sampled"}
    np.testing.assert_allclose(found["prediction"][::3], Overridden().predict_proba(X[:5])[:, 1])
    rule = paribus.Rule(expect="at-most", limit=0.95)
    assert not paribus.check(
        Overridden(), X[:5], rule, scope="all", schema=X, time_limit=0.1
    ).passed


def test_a_subclass_counts_unless_it_predicts_in_its_own_way():
    class Named(Scorer):
        name = "ours"

    class Own(Scorer):
        def predict_proba(self, rows):
            return super().predict_proba(rows)

    paribus.register(Scorer, lambda own: own.inner)
    assert (guarantees(Named()), guarantees(Own())) == ({"exact"}, {"sampled"})


@pytest.mark.parametrize(
    "convert",
    [lambda own: 1 / 0, lambda own: None, lambda own: own, lambda own: 3, lambda own: type(own)],
)
def test_a_converter_that_fails_leaves_the_model_sampled_and_says_why(convert):
    paribus.register(Scorer, convert)
    found = paribus.probe(Scorer(), X[:5], schema=X)
    assert set(found.summary()["guarantee"]) == {"sampled"}
    assert any("converter" in note or "not a model" in note for note in found.notes)


def test_wrong_arguments_are_refused():
    with pytest.raises(paribus.InputError, match=r"type\(model\)"):
        paribus.register(Scorer(), lambda own: own)
    with pytest.raises(paribus.InputError, match="Pass a function"):
        paribus.register(Scorer, TREES)


class Halved(TransformerMixin, BaseEstimator):
    def fit(self, rows, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, rows):
        return rows / 2


@pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
@pytest.mark.quick("first")
@pytest.mark.parametrize("place", ["first", "later", "branch"])
def test_a_registered_step_is_read_from_its_equivalent_and_asked_itself(place):
    steps = {
        "first": [Halved()],
        "later": [StandardScaler(), Halved()],
        "branch": [make_column_transformer((Halved(), ["size"]), remainder="passthrough")],
    }[place]
    model = make_pipeline(*steps, GradientBoostingClassifier(n_estimators=5)).fit(X, LABELS)
    assert "sampled" in guarantees(model)
    assert "paribus.register" in " ".join(paribus.probe(model, X[:5], schema=X).notes)
    paribus.register(Halved, lambda _: FunctionTransformer(lambda rows: rows / 2))
    assert_exact(model, model.predict_proba, X, rows=3)
    assert paribus.check(model, X, BELOW_ONE, scope="all", engine="exact").passed
    for wrong in (lambda _: "passthrough", lambda _: 1 / 0, lambda _: StandardScaler()):
        paribus.register(Halved, wrong)
        assert "sampled" in guarantees(model)


@pytest.mark.parametrize("target", ["plugin_a", "plugin_b:teach"])
def test_a_package_registers_through_its_entry_point(target, tmp_path, monkeypatch):
    call = f"paribus.register(sys.{Scorer.__name__}, lambda own: own.inner)"
    body = f"def teach():\n    {call}" if ":" in target else call
    (tmp_path / f"{target[:8]}.py").write_text(f"import sys, paribus\n{body}\n")
    (info := tmp_path / "plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[paribus.models]\nbroken = no_such\nours = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.Scorer", Scorer, raising=False)
    monkeypatch.setattr(registered, "_are_packages_loaded", False)
    with pytest.warns(paribus.ParibusWarning, match="no_such"):
        assert guarantees(Scorer()) == {"exact"}
