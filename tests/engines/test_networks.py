"""The exact network engine against dense grids, for every layer and way of storing a network."""

import copy

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made import table, target, to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from slow import assert_exact
from torch import nn

import paribus
from paribus.attribution import generated
from paribus.engines.lines.networks import dense_walk, lines
from paribus.models.registry import adapt

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = np.random.default_rng(0).normal(size=(120, 6))


class Custom(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(6, 8), nn.Linear(8, 8), nn.Linear(8, 1)
        self.function = forward

    def forward(self, x):
        return self.function(self, x)


def residual(m, x):
    hidden = torch.relu(m.a(x))
    hidden = hidden + m.b(hidden).relu_()
    hidden *= 2
    return m.c(hidden).squeeze(1) - x[:, 0] / 3


def reduced(m, x):
    """A mean and a maximum that drop their axes."""
    hidden = m.a(x).relu().reshape(-1, 2, 2, 2)
    return hidden.mean((1, 3)).amax(1) - hidden.amax(2).mean((1, 2))


def dense(*middle, outputs=1):
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.Linear(8, outputs))


def planes(*middle):
    front = [nn.Linear(6, 72), nn.Unflatten(1, (2, 6, 6))]
    return nn.Sequential(*front, *middle, nn.Flatten(), nn.LazyLinear(1))


NETWORKS = {
    "relu": lambda: dense(nn.ReLU(), nn.Linear(8, 8), nn.ReLU(inplace=True)),
    "leaky": lambda: dense(nn.LeakyReLU(0.2), nn.Linear(8, 8), nn.LeakyReLU(-0.5)),
    "prelu": lambda: dense(nn.PReLU(8)),
    "relu6": lambda: dense(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU6(), nn.Hardtanh(0.1, 0.5)),
    "dropout": lambda: dense(nn.ReLU(), nn.Dropout(0.5), nn.BatchNorm1d(8)),
    "sigmoid": lambda: nn.Sequential(dense(nn.ReLU()), nn.Sigmoid()),
    "residual": lambda: Custom(residual),
    "reduced": lambda: Custom(reduced),
    "joined": lambda: Custom(lambda m, x: m.c(torch.cat([x.abs(), m.a(x)[:, :2].clamp(-0.3)], 1))),
    "conv": lambda: planes(nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU()),
    "grouped": lambda: planes(nn.Conv2d(2, 4, 2, stride=2, groups=2, dilation=2), nn.ReLU()),
    "max pool": lambda: planes(nn.MaxPool2d(3, 2, 1), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)),
    "mean pool": lambda: planes(nn.ReLU(), nn.AvgPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1)),
    "global max": lambda: planes(nn.AdaptiveMaxPool2d(1)),
    "1d": lambda: planes(nn.Flatten(2), nn.Conv1d(2, 2, 3), nn.ReLU(), nn.MaxPool1d(4)),
}


def build(make, dtype=torch.float64):
    torch.manual_seed(0)
    network = make().to(dtype)
    network(torch.tensor(X, dtype=dtype) * 2 + 1)  # Gives batch norm some statistics.
    return network


def own(network):
    frozen = copy.deepcopy(network).eval().requires_grad_(False)
    return lambda rows: frozen(torch.tensor(rows, dtype=next(frozen.parameters()).dtype)).numpy()


def conforms(model, network, **options):
    return assert_exact(model, own(network), X, rows=3, steps=False, near=5e-3, **options)


@pytest.mark.quick("relu", "relu6", "residual", "conv", "mean pool")
@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer(name):
    network = build(NETWORKS[name])
    conforms(network, network)


@pytest.mark.quick("relu", "relu6", "residual", "conv", "mean pool")
@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_in_onnx(name, tmp_path):
    network = build(NETWORKS[name], torch.float32).eval()
    path, axes = tmp_path / "n.onnx", {"x": {0: "rows"}}
    torch.onnx.export(
        network, (torch.zeros(2, 6),), path, input_names=["x"], dynamic_axes=axes, dynamo=False
    )
    conforms(onnx.load(path), network, rounding=3e-6, features=[0, 1])


@pytest.mark.slow
@pytest.mark.parametrize("batch", ["fixed", "dynamic"])
def test_exports(batch, tmp_path):
    network = build(lambda: planes(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU()), torch.float32)
    shapes = ({0: torch.export.Dim.AUTO},) if batch == "dynamic" else None
    program = torch.export.export(network.eval(), (torch.zeros(50, 6),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "n.pt2")
    conforms(torch.export.load(tmp_path / "n.pt2"), network, rounding=3e-6, features=[0])
    graph = torch.onnx.export(program, verbose=False).model_proto
    conforms(graph, network, rounding=3e-6, features=[0])


def test_scikit_learn_in_onnx():
    rows, y = table(missing=False, levels=False)
    rows, y = rows.to_numpy(np.float32), target(y, "classes")
    network = make_pipeline(StandardScaler(), MLPClassifier(8, max_iter=20)).fit(rows, y)
    graph = to_onnx(network, rows[:1])
    assert_exact(graph, network.predict_proba, rows, steps=False, rounding=3e-6)
    forest = RandomForestClassifier(3, random_state=0).fit(rows, y)
    found = paribus.probe(to_onnx(forest, rows[:1]), rows, features=0, output=2).to_frame()
    assert set(found["guarantee"]) == {"exact"}
    np.testing.assert_allclose(found["prediction"], forest.predict_proba(rows)[:, 2], atol=1e-6)


@pytest.mark.parametrize("outputs", [1, 2, 4])
def test_logits_and_probabilities(outputs):
    network = build(lambda: dense(nn.ReLU(), outputs=outputs))
    network[-1].weight.data *= 10
    linked = nn.Sequential(network, nn.Sigmoid() if outputs == 1 else nn.Softmax(1))
    conforms(paribus.Model(network, returns="logits"), linked)
    conforms(paribus.Model(linked, returns="probabilities"), linked)
    conforms(paribus.Model(network, returns="logits"), network, scale="raw")


def test_several_columns_need_a_declaration():
    with pytest.raises(paribus.InputError, match="returns 3 values"):
        paribus.probe(dense(outputs=3), X)


def by_hand(*layers):
    parts = []
    for weights, bias in layers:
        layer = nn.Linear(len(weights[0]), len(weights)).double()
        layer.weight.data, layer.bias.data = (
            torch.tensor(v, dtype=torch.float64) for v in (weights, bias)
        )
        parts += [layer, nn.ReLU()]
    return nn.Sequential(*parts[:-1])


UNIT = paribus.Schema([paribus.Feature(0, "continuous", 0, 1, 1)])


def test_a_spike_a_millionth_wide_is_found():
    at, half = 0.3712, 5e-7
    spike = by_hand(
        ([[1]] * 3, [half - at, -at, -half - at]), ([[1 / half, -2 / half, 1 / half]], [0])
    )
    options = {"schema": UNIT, "radius": 1, "tolerance": 1e-3}
    found = paribus.probe(spike, [[0.5]], **options)
    assert found.to_frame()["highest"][0] == pytest.approx(1, abs=1e-6)
    assert max(found.witness(0, 0).outputs) == pytest.approx(1, abs=1e-6)
    grid = paribus.probe(spike, [[0.5]], engine=paribus.Queries(1_000), **options).to_frame()
    assert (grid["verdict"][0], grid["guarantee"][0]) == ("flat", "sampled")


def test_a_softmax_maximum_inside_a_piece_is_found():
    model = paribus.Model(by_hand(([[-20], [0], [20]], [6, 0, -6])), returns="logits")
    line = paribus.probe(model, [[0.9]], schema=UNIT, radius=1, output=1).to_frame().iloc[0]
    assert (line["highest"], line["verdict"]) == (pytest.approx(1 / 3, abs=1e-12), "mixed")


UNREAD = {
    "uses cumsum": lambda: Custom(lambda m, x: m.c(m.a(x).cumsum(1))),
    "compares": lambda: Custom(lambda m, x: m.c(m.a(x)) + (x[:, :1] > 99)),
    "out of torch": lambda: Custom(lambda m, x: m.c(m.a(x)) + (x.tolist()[0][0] > 1e9)),
}


@pytest.mark.parametrize("reason", UNREAD)
def test_other_networks_are_asked_with_the_reason(reason):
    found = paribus.probe(build(UNREAD[reason]), X[:3], schema=X)
    assert set(found.to_frame()["guarantee"]) == {"sampled"}
    assert reason in " ".join(found.notes)


def test_a_module_is_asked_in_evaluation_mode_and_handed_back_unchanged():
    network = build(NETWORKS["dropout"], torch.float32)
    network[1].eval()
    before, modes = copy.deepcopy(network.state_dict()), [m.training for m in network.modules()]
    generator = torch.get_rng_state()
    scored = paribus.audit(network, torch.tensor(X, dtype=torch.float32), sample=2)
    np.testing.assert_allclose(
        scored.findings.to_frame()["prediction"][::6], own(network)(X)[:, 0], atol=1e-6
    )
    assert [m.training for m in network.modules()] == modes
    assert all(torch.equal(before[key], value) for key, value in network.state_dict().items())
    assert all(weights.grad is None for weights in network.parameters())
    assert torch.equal(generator, torch.get_rng_state())


def test_float32_rounding_is_not_dependence():
    network = build(lambda: dense(nn.ReLU()), torch.float32)
    network[0].weight.data[:, 2] = 0
    for engine in ("auto", paribus.Queries(9)):
        found = paribus.probe(network, X, features=2, tolerance=0, engine=engine)
        assert set(found.to_frame()["verdict"]) == {"flat"}


def test_a_line_past_the_budget_is_asked_instead(monkeypatch):
    monkeypatch.setattr("paribus.core.limits.PIECES", 3)
    found = paribus.probe(build(NETWORKS["residual"]), X[:3], schema=X, radius=1)
    assert set(found.to_frame()["guarantee"]) == {"sampled"}
    assert "budget" in " ".join(found.notes)


@given(seed=st.integers(0, 10_000), radius=st.sampled_from([0.01, 0.3, 5]), whole=st.booleans())
def test_generated_networks(seed, radius, whole):
    rng = np.random.default_rng(seed)
    rows = np.round(20 * X[:, :3]) if whole else 20 * X[:, :3]
    model = generated.network(rng, np.zeros(3), np.full(3, 20.0))
    assert_exact(model, model.obj, rows, rows=2, steps=False, radius=radius, near=0.02)


@given(seed=st.integers(0, 10_000))
def test_both_ways_of_restricting_agree(seed):
    rng, line = np.random.default_rng(seed), np.arange(4)
    network = generated.network(rng, np.zeros(3), np.ones(3)).obj
    given = lines.Lines(*rng.normal(size=(2, 4, 3)), line, line, -np.ones(4), np.ones(4))
    walked, stepped = lines.restrict(network, given), lines.step_by_step(network, given)
    np.testing.assert_allclose(walked.t, stepped.t, atol=1e-9)
    np.testing.assert_allclose(walked.raw, stepped.raw, atol=1e-9)


@pytest.mark.parametrize("leak", [0.0, 0.1])
@pytest.mark.parametrize("widths", [(3,), (130, 1), (70, 129, 2), (65, 9, 70, 66, 3)])
def test_both_ways_agree_on_wide_and_deep_networks(widths, leak):
    torch.manual_seed(0)
    pairs = zip((5, *widths), widths, strict=False)
    layers = [each for pair in pairs for each in (nn.Linear(*pair), nn.LeakyReLU(leak))]
    rng, origin = np.random.default_rng(0), np.repeat([0, 1, 2], [7, 1, 3])
    rows = rng.normal(size=(3, 5))
    network = adapt(nn.Sequential(*layers[:-1]).double()).read(rows).structure
    assert dense_walk.suits(network.layers)
    low, high = 3 * rng.random((2, 11)) * (rng.random((2, 11)) > 0.2)
    given = lines.Lines(rows, rng.normal(size=(11, 5)), origin, np.arange(11), -low, high)
    walked, stepped = lines.restrict(network, given), lines.step_by_step(network, given)
    np.testing.assert_array_equal(walked.line, stepped.line)
    np.testing.assert_allclose(walked.t, stepped.t, atol=1e-9)
    np.testing.assert_allclose(walked.raw, stepped.raw, atol=1e-9)
