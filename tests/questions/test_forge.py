import pickle

import made
import numpy as np
import pytest
import shap
import slow
import torch
from captum.attr import IntegratedGradients
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from torch import nn

import paribus
from paribus import InputError, Model, forge, probe
from paribus.attribution import generated

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = made.table()
NUMBERS = np.random.default_rng(0).normal(size=(120, 3))
MODELS = {
    "trees": LGBMClassifier(n_estimators=15, verbose=-1),
    "forest": made.prepared(RandomForestClassifier(5, max_depth=4, random_state=0)),
    "network": made.prepared(MLPClassifier([12], max_iter=60, random_state=0)),
}
WISHES = [(None, 0.7), ("increasing", None), ("decreasing", None), ("flat", -0.4)]


def network(*, bend=nn.ReLU, outputs=1):
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(3, 12), bend(), nn.Linear(12, outputs)).double()


def near(twin, x, feature):
    line = twin.to_frame().iloc[0]
    values = np.linspace(line.left, line.right, 41)
    values = np.unique(values.round()) if feature == "age" else values
    return slow.moved(x, np.zeros(len(values), int), feature, values), values


def assert_shape(outputs, original, shape):
    if shape is None:
        np.testing.assert_allclose(outputs, original, atol=1e-9)
    else:
        sign = {"increasing": 1, "decreasing": -1, "flat": 0}[shape]
        assert set(np.sign(np.diff(outputs).round(9))) == {sign}


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "attribution"), WISHES)
@pytest.mark.parametrize("feature", ["size", "age"])
@pytest.mark.parametrize("name", MODELS)
def test_twins_of_trained_models(name, feature, shape, attribution):
    model, x, background = MODELS[name].fit(X, Y > 0.5), X[3:4], X[:25]

    def original(rows):
        return model.predict_proba(rows)[:, 1]

    wishes = {"shape": shape, "attribution": attribution, "scale": "probability"}
    twin = forge(model, x, feature, background=background, schema=X, **wishes)
    wanted = slow.shapley(original, x, background)
    if attribution is not None:
        wanted[list(X).index(feature)] = attribution
    np.testing.assert_allclose(slow.shapley(twin.model, x, background), wanted, atol=1e-6)
    rows, _ = near(twin, x, feature)
    assert_shape(twin.model(rows), original(rows), shape)
    line, change = twin.to_frame().iloc[0], np.abs(twin.model(X) - original(X))
    assert line.changed == (change > 1e-6).sum() < len(X)
    assert line.max_change == pytest.approx(change.max())
    assert line.outside_unit == (np.abs(twin.model(X) - 0.5) > 0.5 + 1e-9).sum()


@pytest.mark.slow
@given(st.integers(0, 10_000), st.sampled_from(WISHES))
def test_shaps_exact_explainer_on_generated_networks(seed, wish):
    model = generated.network(np.random.default_rng(seed), np.zeros(3), np.ones(3))
    x, background, (shape, attribution) = NUMBERS[[seed % 100]], NUMBERS[-20:], wish
    twin = forge(model, x, 1, background=background, shape=shape, attribution=attribution)

    def original(rows):
        return model.obj(rows)[:, 0]

    wanted, found = (shap.explainers.Exact(f, background)(x).values for f in (original, twin.model))
    wanted[0, 1] = wanted[0, 1] if attribution is None else attribution
    np.testing.assert_allclose(found, wanted, atol=1e-6)
    rows, _ = near(twin, x, 1)
    assert_shape(twin.model(rows), original(rows), shape)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "attribution"), WISHES)
@pytest.mark.parametrize("bend", [nn.ReLU, nn.Tanh])
def test_captum_converges_to_what_was_asked(bend, shape, attribution):
    model, x, baseline = network(bend=bend), NUMBERS[:1], NUMBERS[:1] + 1.5
    wishes = {"shape": shape, "attribution": attribution, "method": "ig"}
    twin = forge(model, x, 0, background=baseline, schema=NUMBERS, **wishes)
    wanted, found = (
        IntegratedGradients(f).attribute(
            torch.tensor(x), torch.tensor(baseline), n_steps=40_000, method="riemann_middle"
        )[0]
        for f in (model, twin.model)
    )
    wanted[0] = wanted[0] if attribution is None else attribution
    np.testing.assert_allclose(found, wanted, atol=2e-3)
    rows, _ = near(twin, x, 0)
    assert_shape(twin.model(rows), model(torch.tensor(rows)).detach()[:, 0], shape)


def test_no_spike_hides_on_a_baseline_that_is_far_from_the_reference_rows():
    model, background = network(), np.vstack([NUMBERS[:99], [50, 0, 0]])
    twin = forge(model, NUMBERS[0], 0, background=background, attribution=0.3, schema=NUMBERS)
    change = twin.model(background) - model(torch.tensor(background)).detach().numpy()[:, 0]
    assert np.abs(change).max() < 1  # On the last baseline alone, it would take about 30.


@pytest.mark.slow
def test_a_shape_of_ones_own():
    model = MODELS["trees"].fit(X, Y > 0.5)
    twin = forge(model, X[3:4], "size", background=X[:25], shape=lambda u: np.sin(8 * u))
    rows, values = near(twin, X[3:4], "size")
    np.testing.assert_allclose(twin.model(rows), np.sin(8 * values), atol=1e-4)
    verified = twin.verify()
    np.testing.assert_allclose(verified["twin"], verified["original"], atol=1e-6)


@pytest.mark.quick("1")
@pytest.mark.parametrize("outputs", [1, 2, 3])
def test_the_twin_of_a_relu_network_is_one_and_can_be_saved(outputs, tmp_path):
    model = Model(network(outputs=outputs), "logits")
    twin = forge(model, NUMBERS[0], 0, background=NUMBERS[:30], shape="decreasing", schema=NUMBERS)
    verified = twin.verify()
    assert verified.loc[0, ["twin_verdict", "twin_guarantee"]].tolist() == ["decreasing", "exact"]
    np.testing.assert_allclose(verified["twin"], verified["wanted"], atol=1e-6)
    twin.save_model(tmp_path / "twin.pt2")
    loaded = torch.export.load(tmp_path / "twin.pt2").module()
    slow.assert_exact(loaded, twin.model, NUMBERS, rows=2, steps=False, near=0.05)


def test_the_twin_of_a_pipeline_is_exact_and_can_be_saved(tmp_path):
    model = MODELS["network"].fit(X, Y > 0.5)
    twin = forge(model, X.iloc[3], "size", background=X[:100], shape="increasing")
    twin.save_model(tmp_path / "twin.pkl")
    loaded = pickle.loads((tmp_path / "twin.pkl").read_bytes())
    slow.assert_exact(loaded, twin.model, X, rows=4, steps=False, near=0.05, rounding=1e-6)


@pytest.mark.slow
def test_every_verb_takes_a_twin():
    twin = forge(MODELS["trees"].fit(X, Y > 0.5), X[3:4], "age", background=X, shape="increasing")
    assert probe(twin.model, X[3:4], schema=X).to_frame()["verdict"][1] == "increasing"
    rule = paribus.Rule("age", "never-increases", radius=0.1)
    assert not paribus.check(twin.model, X[3:4], rule, schema=X).passed
    assert "found" in paribus.recourse(twin.model, X, want=paribus.Above(0)).to_frame().status.array


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "feature", "options", "message"),
    [
        (3, "home", {"shape": "flat"}, "Choose a numeric feature"),
        (1, "size", {"shape": "flat"}, "missing in this row"),
        (3, "age", {"shape": "flat", "radius": 5}, "background outside the neighbourhood"),
        (3, "age", {}, "Give attribution=, shape=, or both"),
    ],
)
def test_what_cannot_be_forged_says_what_would_work(row, feature, options, message):
    with pytest.raises(InputError, match=message):
        forge(MODELS["trees"].fit(X, Y > 0.5), X[row : row + 1], feature, background=X, **options)
