"""Certified bounds, against dense sweeps of the model itself in float64."""

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer
from torch import nn

import paribus
from paribus import Above, Model, NotExactError, Rule, probe
from paribus.ir import functions

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*inferred from only", "ignore::sklearn.exceptions.ConvergenceWarning"
)
X = np.random.default_rng(0).normal(size=(100, 4))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)

    def forward(self, x):
        return self.block(x.reshape(-1, 3, 4)).flatten(1)


class Crossed(nn.Module):
    def forward(self, x):
        return x * x.roll(1, 1) / (1 + x.flip(1) ** 2)


LAYERS = {
    "tanh": nn.Tanh,
    "layer norm": lambda: nn.LayerNorm(12),
    "sigmoid": nn.Sigmoid,
    "gelu": nn.GELU,
    "gelu by tanh": lambda: nn.GELU("tanh"),
    "silu": nn.SiLU,
    "softplus": lambda: nn.Softplus(2),
    "elu": nn.ELU,
    "selu": nn.SELU,
    "mish": nn.Mish,
    "hardswish": nn.Hardswish,
    "softmax": lambda: nn.Softmax(1),
    "products": Crossed,
    "with relu": lambda: nn.Sequential(nn.Tanh(), nn.Linear(12, 12), nn.ReLU()),
    "attention": Attention,
}


def network(layer=nn.Tanh, outputs=1, seed=0):
    torch.manual_seed(seed)
    hidden = nn.Linear(4, 12), layer(), nn.Linear(12, 12), layer()
    made = nn.Sequential(*hidden, nn.Linear(12, outputs)).double().eval()
    for each in (made[0], made[2], made[4]):
        each.weight.data *= 3
    return made


def asked(module, link=lambda scores: scores[:, 0]):
    return lambda rows: link(module(torch.tensor(rows))).detach().numpy()


def swept(predict, rows, line, points=1_001):
    x = np.union1d(np.linspace(line.left, line.right, points), line.value)
    moved = rows[[line.row]].repeat(len(x), axis=0)
    moved[:, line.feature] = x
    y = predict(moved)
    rise, fall = (y - np.minimum.accumulate(y)).max(), (np.maximum.accumulate(y) - y).max()
    return np.array([y.min(), y.max(), rise, fall])


def assert_bounded(found, predict, rows, noise=1e-10, points=1_001):
    """The truth exceeds what was seen by at most the bound, and that is tight."""
    table, tolerance = found.to_frame(), found.tolerance
    assert set(table["guarantee"]) == {"bounded"}, found.notes
    for line in table.itertuples():
        seen = np.array([line.lowest, line.highest, line.rise, line.fall])
        excess = (swept(predict, rows, line, points) - seen) * [-1, 1, 1, 1]
        assert excess.max() <= line.error_bound + noise, line
        assert excess.min() >= -0.05 * tolerance - noise, line
    sizes = np.maximum(tolerance, (table["highest"] - table["lowest"]) / 100)
    assert (table["error_bound"] <= 0.1 * sizes + noise).mean() > 0.9


@pytest.mark.quick("tanh", "gelu by tanh", "selu", "products")
@pytest.mark.parametrize("name", LAYERS)
def test_bounds_hold_and_are_tight(name):
    module = network(LAYERS[name])
    found = probe(module, X[:8], schema=X, radius=0.05 if name == "attention" else 0.4)
    assert_bounded(found, asked(module), X)


@pytest.mark.parametrize(("outputs", "column"), [(1, 0), (2, 1), (3, 0)])
def test_probabilities(outputs, column):
    module = network(outputs=outputs)
    found = probe(Model(module, "logits"), X[:8], schema=X, radius=0.5, output=column)

    def link(scores):
        return 1 - scores[:, 0].sigmoid() if outputs == 1 else scores.softmax(1)[:, column]

    assert_bounded(found, asked(module, link), X)


@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_scikit_learn_behind_a_curved_transform(activation):
    mlp = MLPClassifier((10,), activation, max_iter=60, learning_rate_init=0.05, random_state=0)
    model = make_pipeline(PowerTransformer(), mlp).fit(X, np.sin(2 * X[:, 0]) > X[:, 1])
    found = probe(model, X[:6], schema=X, radius=0.3)
    assert_bounded(found, lambda rows: model.predict_proba(rows)[:, 1], X)


AROUND = {
    "sigmoid": lambda mlp: CalibratedClassifierCV(mlp, cv=2),
    "isotonic": lambda mlp: CalibratedClassifierCV(mlp, cv=2, method="isotonic"),
    "vote": lambda mlp: VotingClassifier([("a", mlp), ("b", LogisticRegression())], voting="soft"),
    "bag": lambda mlp: BaggingClassifier(mlp, 3, random_state=0),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", AROUND)
def test_a_smooth_member_of_an_ensemble(name):
    mlp = MLPClassifier((8,), "tanh", solver="lbfgs", alpha=0.1, max_iter=60, random_state=0)
    model = AROUND[name](mlp).fit(X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] > 0)
    found = probe(model, X[:6], schema=X, radius=0.5)
    points = 100_001 if name == "isotonic" else 1_001  # Its peaks are narrow.
    assert_bounded(found, lambda rows: model.predict_proba(rows)[:, 1], X, points=points)


def test_a_convolution_and_a_batch_norm_with_weights_of_both_signs():
    torch.manual_seed(0)
    norm = nn.BatchNorm1d(3)
    norm.weight.data, norm.running_var = torch.tensor([[2, -3, 1], [0.5, 2, 0.1]])
    first = nn.Linear(4, 12), nn.Tanh(), nn.Unflatten(1, (2, 6)), nn.Conv1d(2, 3, 3)
    last = nn.SiLU(), nn.AvgPool1d(2), nn.Flatten(), nn.Linear(6, 1)
    module = nn.Sequential(*first, norm, *last).double().eval()
    assert_bounded(probe(module, X[:6], schema=X, radius=0.5), asked(module), X)


@pytest.mark.quick("tanh-14", "sigmoid-20", "silu-14", "elu-20", "hardswish-14", "products-20")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "attention"])
def test_onnx(name, opset, tmp_path):
    module, rows = network(LAYERS[name]), X.astype(np.float32)
    options = {"input_names": ["x"], "dynamic_axes": {"x": [0]}, "opset_version": opset}
    single = network(LAYERS[name]).float()
    torch.onnx.export(single, torch.tensor(rows), tmp_path / "m.onnx", dynamo=False, **options)
    found = probe(onnx.load(tmp_path / "m.onnx"), rows[:4], schema=rows, radius=0.3)
    assert_bounded(found, asked(module), rows.astype(float), noise=1e-4)


def spiked(width=1e-4):
    """Falls, but for a bump at 0.3137 that no grid would meet."""
    module = nn.Sequential(nn.Linear(1, 3), nn.Tanh(), nn.Linear(3, 1, bias=False)).double()
    module[0].weight.data[:, 0] = torch.tensor([1 / width, 1 / width, 1])
    module[0].bias.data = torch.tensor([1 - 0.3137 / width, -1 - 0.3137 / width, 0]).double()
    module[2].weight.data[0] = torch.tensor([0.5, -0.5, -0.1])
    return module, np.linspace(0, 1, 101)[:, None]


def test_a_bump_that_queries_miss_is_found_by_every_verb():
    module, rows = spiked()
    rule, queries = Rule(0, "never-increases"), paribus.Queries(128)
    assert paribus.check(module, rows, rule, engine=queries).to_frame()["violations"][0] == 0
    report = paribus.check(module, rows, rule)
    assert report.to_frame()["status"][0] == "failed"
    assert report.witness(rule.name).change == pytest.approx(np.tanh(1), abs=2e-3)
    assert probe(module, rows).to_frame()["verdict"][30] == "mixed"
    advice = paribus.recourse(module, rows[[0]], want=Above(0.5), schema=rows).to_frame()
    assert advice["new_value"][0] == pytest.approx(0.3137, abs=1e-4)


def test_a_monotone_network_is_proved_so_and_what_it_cannot_reach_is_impossible():
    module = network()
    for each in module.parameters():
        each.data = each.data.abs() / 6
    report = paribus.check(module, X, [Rule(at, "never-decreases") for at in range(4)])
    assert report.passed
    assert set(report.to_frame()["guarantee"]) == {"bounded"}
    top = X.copy()
    top[:, 0] = X[:, 0].max()
    want = Above(float(np.median(asked(module)(top))))
    lines = paribus.recourse(module, X, want=want, features=0).to_frame()
    assert ((lines["status"] == "impossible") == (asked(module)(top) < want.threshold)).all()
    assert set(lines["guarantee"][lines["status"] == "impossible"]) == {"bounded"}


@pytest.mark.parametrize("seed", range(3))
def test_recourse_finds_the_nearest_crossing_or_proves_that_there_is_none(seed):
    module = network(nn.GELU, seed=seed)
    predict, grid = asked(module), np.linspace(X[:, 1].min(), X[:, 1].max(), 4_001)
    want = Above(float(np.quantile(predict(X), 0.7)))
    lines = paribus.recourse(module, X[:30], want=want, features=1, schema=X).to_frame()
    assert "not_found" not in set(lines["status"])
    for line in lines[lines["status"] != "already"].itertuples():
        moved = X[[line.row]].repeat(len(grid), axis=0)
        moved[:, 1] = grid
        nearest = np.abs(grid - line.value)[predict(moved) >= want.threshold].min(initial=np.inf)
        found = abs(line.new_value - line.value) if line.status == "found" else np.inf
        assert found == pytest.approx(nearest, abs=2e-3)


def test_bounds_that_a_budget_leaves_open_prove_nothing():
    class Cancelling(nn.Module):
        def forward(self, x):
            return (x * 40).sin() ** 2 + (x * 40).cos() ** 2

    line = paribus.check(Cancelling(), X[:, :1], Rule(0, "flat")).to_frame().iloc[0]
    assert line["status"] == "undecided"


def test_a_pole_is_left_to_queries():
    class Pole(nn.Module):
        def forward(self, x):
            return 1 / (x - 0.31234)

    line = paribus.check(Pole(), X[:, :1], Rule(0, "never-increases")).to_frame().iloc[0]
    assert (line["status"], line["guarantee"]) == ("failed", "sampled")


def test_an_exact_answer_is_refused_and_whole_numbers_are_enumerated():
    with pytest.raises(NotExactError, match="tanh"):
        probe(network(), X, engine="exact")
    rows = pd.DataFrame(X).assign(few=np.arange(100) % 5, many=np.arange(100) * 99).iloc[:, 2:]
    guarantees = probe(network(), rows).summary()["guarantee"]
    assert guarantees.tolist() == ["bounded", "bounded", "exact", "bounded"]


@pytest.mark.parametrize(
    "layer",
    [
        nn.Hardsigmoid,
        lambda: nn.Sequential(
            nn.Linear(12, 29), nn.Unflatten(1, (1, 29)), nn.AdaptiveMaxPool1d(12), nn.Flatten()
        ),
    ],
)
def test_piecewise_linear_layers_are_exact(layer):
    module = network(layer)
    for line in probe(module, X[:5], schema=X, radius=1, engine="exact").to_frame().itertuples():
        seen = [line.lowest, line.highest, line.rise, line.fall]
        np.testing.assert_allclose(seen, swept(asked(module), X, line, 20_001), atol=1e-3)


@pytest.mark.quick("tanh", "gelu by tanh", "selu", "products")
@pytest.mark.parametrize("name", LAYERS)
def test_the_gradient_of_what_was_read_is_that_of_torch(name):
    module, rows = network(LAYERS[name]), torch.tensor(X[:5], requires_grad=True)
    read = probe(module, X[:2], schema=X, radius=1e-3)._context.study.parsed.structure
    (slopes,) = torch.autograd.grad(module(rows).sum(), rows)
    np.testing.assert_allclose(read.gradient(X[:5], np.ones((5, 1))), slopes, atol=1e-9)


FUNCTIONS = [
    *(kind() for kind in (functions.Tanh, functions.Sigmoid, functions.NormalCdf, functions.Exp)),
    *(functions.Log(), functions.Sine(), functions.Softplus(), functions.Softplus(1.0)),
    *map(functions.Elu, (1.0, 0.3, 2.0, -0.5)),
    *map(functions.Power, (2, 3, 5, -1, -2, 0.5, -0.5, 1.5)),
]


@pytest.mark.parametrize("function", FUNCTIONS)
@given(start=st.floats(-6, 6), length=st.floats(0.01, 6))
def test_each_function_keeps_within_its_limits(function, start, length):
    x = np.linspace(start, start + length, 201)
    with np.errstate(all="ignore"):
        least, most, third = function.limits(x[:1], x[-1:])
        slopes = np.diff(function(x)) / np.diff(x)
        thirds = np.diff(function.derivatives(x, function(x))[1]) / np.diff(x)
        noise = 1e-7 * (1 + np.abs(slopes))
        assert not (slopes < least - noise).any()
        assert not (slopes > most + noise).any()
        assert not (np.abs(thirds) > third + 1e-7 * (1 + np.abs(thirds))).any()
