"""Networks over regions, against enumeration and against a mixed-integer program."""

import copy
import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from made import to_onnx
from scipy import optimize
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import paribus
from paribus import Feature, Rule, Schema
from paribus.engines.regions.networks.circuit import Circuit, Linear
from paribus.engines.regions.networks.enclosure import BoxEnclosure
from paribus.engines.regions.networks.tuning import Heads
from paribus.engines.regions.networks.units import Interval
from paribus.ir import functions, layers
from paribus.ir.network import NetworkBuilder

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

VALUES = {"a": range(9), "b": [*range(7), 99], "term": [12, 36, 60], "kind": ["x", "y", "z"]}
EVERY = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
EVERY = EVERY[(EVERY["a"] <= EVERY["b"] + 6)].reset_index(drop=True)
EVERY["ratio"] = EVERY["a"] / EVERY["term"]
X = EVERY.sample(300, random_state=0).reset_index(drop=True)
SCORE = np.sin(X["a"]) + X["b"] % 99 / 3 + 4 * X["ratio"] + (X["kind"] == "y")
SCHEMA = (
    Schema.infer(X)
    .edit("a", low=0, high=8, span=8)
    .edit("b", low=0, high=6, span=6, special=[99])
    .edit("term", values=[12, 36, 60])
    .edit("ratio", derived="a / term")
    .require("a <= b + 6")
)
AMOUNTS = ["a", "b", "term", "ratio"]


def pipeline(activation="relu", scaler=None, seed=0):
    columns = make_column_transformer(
        (scaler or StandardScaler(), AMOUNTS), (OneHotEncoder(), ["kind"])
    )
    settings = {"solver": "lbfgs", "max_iter": 25, "random_state": seed}
    return make_pipeline(columns, MLPClassifier((8, 5), activation, **settings))


@cache
def fitted(name):
    if name == "policy":
        decline = {"young": "a < 2 and term > 20"}
        return paribus.Policy(fitted("relu"), approve=paribus.Above(0.6), decline=decline)
    tree = make_pipeline(
        make_column_transformer(("passthrough", AMOUNTS)),
        DecisionTreeClassifier(max_depth=3, random_state=0),
    )
    model = {
        "relu": pipeline(),
        "other": pipeline(seed=1),
        "classes": pipeline(),
        "tanh": pipeline("tanh"),
        "logarithm": pipeline(scaler=FunctionTransformer(np.log1p)),
        "calibrated": CalibratedClassifierCV(pipeline(), cv=2),
        "vote": VotingClassifier([("network", pipeline()), ("tree", tree)], voting="soft"),
    }[name]
    return model.fit(X, np.digitize(SCORE, [1.2, 2.2]) if name == "classes" else 1 * (SCORE > 1.7))


def asked(name, rows=EVERY):
    model = fitted(name)
    if name == "policy":
        return 1.0 * (np.asarray(model.predict(rows)) == "approved")
    return model.predict_proba(rows)[:, 1]


def line_of(model, rows, rule, **options):
    return paribus.check(model, rows, rule, scope="all", **options).to_frame().iloc[0]


def worst_change(y, feature, sign):
    """Over the pairs that differ in one feature. Levels have no order, and a code does not move."""
    others = [name for name in VALUES if name != feature]
    frame = EVERY.assign(y=y)[EVERY[feature] != 99]
    pairs = frame.merge(frame, on=others)
    if feature != "kind":
        pairs = pairs[pairs[f"{feature}_x"] <= pairs[f"{feature}_y"]]
    return (sign * (pairs["y_y"] - pairs["y_x"])).max()


MODELS = ["relu", "classes", "tanh", "logarithm", "calibrated", "vote", "policy"]
MOVES = {"a": ("never-decreases", -1), "term": ("never-increases", 1), "kind": ("flat", 1)}


@pytest.mark.quick("relu")
@pytest.mark.parametrize("name", MODELS)
def test_rules_are_decided_as_enumeration_decides_them(name):
    y, output = asked(name), "approved" if name == "policy" else 1
    options = {"schema": SCHEMA, "output": output}
    low = y[EVERY["kind"] == "y"].min()
    claims = [(Rule(expect="at-least", limit=1.0, where={"kind": "y"}), 1 - low)]
    claims += [(Rule(at, e), worst_change(y, at, sign)) for at, (e, sign) in MOVES.items()]
    for rule, truth in claims:
        line = line_of(fitted(name), X[:20], rule, **options)
        assert line["status"] == ("failed" if truth > 1e-9 else "passed"), (rule, line["remark"])
        assert line["worst"] - 1e-9 <= truth <= line["bound"] + 1e-9
        assert line["bound"] <= 1.011 * truth + 1e-9
    if (tolerance := claims[1][1] + 1e-4) < 1:
        enough = Rule("a", "never-decreases", tolerance=tolerance)
        assert line_of(fitted(name), X[:20], enough, **options)["status"] == "passed"


@pytest.mark.quick("other")
@pytest.mark.parametrize("name", ["other", "tanh", "logarithm", "vote"])
def test_the_largest_difference_is_that_of_enumeration(name):
    found = paribus.compare(fitted("relu"), fitted(name), X[:20], scope="all", schema=SCHEMA)
    truth = np.abs(asked(name) - asked("relu")).max()
    assert found.worst == pytest.approx(truth) and truth <= found.bound <= truth + 1e-6


@pytest.mark.quick("logarithm")
@pytest.mark.parametrize("name", ["relu", "tanh", "logarithm", "calibrated"])
def test_a_copy_is_equivalent_without_any_search(name):
    model, options = fitted(name), {"scope": "all", "schema": SCHEMA, "time_limit": 1e-9}
    found = paribus.compare(model, copy.deepcopy(model), X[:20], **options)
    assert found.equivalent and found.bound < 1e-9


@pytest.mark.quick("relu")
@pytest.mark.parametrize("name", ["relu", "classes", "logarithm", "policy"])
def test_plans_are_the_cheapest_of_all(name, monkeypatch):
    # Otherwise the model would be asked about every plan, and no bound be needed.
    monkeypatch.setattr("paribus.study.planning.tries_everything", lambda e: e.limits.own[:, 0] < 0)
    monkeypatch.setattr("paribus.study.planning.sampled_plans", lambda e, *_: e.limits.own * np.nan)
    want, rows = "approved" if name == "policy" else 1, X[:16]
    gets = np.asarray(fitted(name).predict(EVERY)) == want
    options = {"want": want, "schema": SCHEMA, "max_changes": 2, "cost": "span"}
    plans = paribus.recourse(fitted(name), rows, **options).plans()
    for plan in plans[plans["status"] != "already"].itertuples():
        own = rows.iloc[plan.row]
        costs = [abs(EVERY[at] - own[at]) / SCHEMA[at].span for at in ("a", "b", "term")]
        costs = np.array([*costs, EVERY["kind"] != own["kind"]], float)
        allowed = gets & ((costs > 0).sum(axis=0) <= 2) & ((EVERY["b"] == 99) == (own["b"] == 99))
        assert plan.guarantee == "exact"
        if allowed.any():
            assert plan.cost == pytest.approx(costs.sum(axis=0)[allowed].min())
        else:
            assert plan.status == "impossible"


def regressor(seed, width=4):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-1, 1, (200, width))
    model = MLPRegressor(hidden_layer_sizes=(8, 6), solver="lbfgs", max_iter=30, random_state=seed)
    schema = Schema(Feature(at, "continuous", low=-1, high=1, span=2) for at in range(width))
    return model.fit(rows, np.sin(3 * rows @ rng.normal(size=width))), rows, schema


def by_program(model, own=None, least=None):
    """The highest output. With a row, the least cost of two changes that reach `least`.

    Its variables are the inputs, each one's distance and whether it moves, and each unit's value
    and whether it is on.
    """
    width, units, big = len(model.coefs_[0]), sum(map(len, model.intercepts_[:-1])), 100.0
    every = np.eye(3 * width + 2 * units)
    x, far, moves, values, on = np.split(every, np.cumsum([width] * 3 + [units]))
    lines, before, start = [], x, 0
    for weights, bias in zip(model.coefs_[:-1], model.intercepts_, strict=False):
        here, sums = slice(start, start := start + len(bias)), weights.T @ before
        lines += [(values[here] - sums, bias, np.inf), (values[here] - big * on[here], -np.inf, 0)]
        lines.append((values[here] - sums + big * on[here], -np.inf, bias + big))
        before = values[here]
    output, bias = model.coefs_[-1][:, 0] @ before, model.intercepts_[-1][0]
    if own is not None:
        lines += [(far - x, -own, np.inf), (far + x, own, np.inf), (far - 2 * moves, -np.inf, 0)]
        lines += [(moves.sum(axis=0), 0, 2), (output, least - bias, np.inf)]
    found = optimize.milp(
        -output if own is None else far.sum(axis=0) / 2,
        constraints=[optimize.LinearConstraint(*each) for each in lines],
        integrality=(whole := moves.sum(axis=0) + on.sum(axis=0)),
        bounds=(-x.sum(axis=0), np.where(whole + x.sum(axis=0), 1, big)),
        options={"mip_rel_gap": 1e-8},
    )
    return np.inf if found.fun is None else bias - found.fun if own is None else found.fun


@pytest.mark.quick("0-4")
@pytest.mark.parametrize(("seed", "width"), [(0, 4), (1, 4), (2, 12), (3, 30)])
def test_the_highest_output_is_that_of_a_mixed_integer_program(seed, width):
    model, rows, schema = regressor(seed, width)
    highest = by_program(model)
    for limit, status in ((highest + 1e-3, "passed"), (highest - 1e-3, "failed")):
        line = line_of(
            model, rows, Rule(expect="at-most", limit=limit), schema=schema, time_limit=3
        )
        assert line["status"] == status
    assert line["worst"] - 1e-5 <= 1e-3 <= line["bound"] + 1e-5


@pytest.mark.quick("0")
@pytest.mark.parametrize("seed", range(3))
def test_a_plan_and_its_lower_bound_enclose_that_of_a_mixed_integer_program(seed):
    model, rows, schema = regressor(seed)
    least = float(np.quantile(model.predict(rows), 0.9))
    rows = rows[model.predict(rows) < least][:3]
    options = {"want": paribus.Above(least), "schema": schema, "max_changes": 2, "cost": "span"}
    for plan in paribus.recourse(model, rows, **options).plans().itertuples():
        truth = by_program(model, rows[plan.row], least)
        if truth == np.inf:
            assert plan.status == "impossible"
        else:
            assert plan.lower_bound - 1e-4 <= truth <= plan.cost + 1e-4
            assert plan.cost <= 1.01 * plan.lower_bound and plan.guarantee == "bounded"


def test_a_search_that_can_not_finish_gives_both_ends():
    model, rows, schema = regressor(3, 30)
    highest = by_program(model)
    rule = Rule(expect="at-most", limit=highest + 1e-3)
    line = line_of(model, rows, rule, schema=schema, time_limit=1e-9)
    assert (line["status"], line["guarantee"]) == ("undecided", "bounded")
    assert line["worst"] == 0 < line["bound"] < np.inf


def module(activation, sizes=(9, 8, 8, 1)):
    torch.manual_seed(0)
    steps = [(nn.Linear(a, b), activation()) for a, b in itertools.pairwise(sizes)]
    return nn.Sequential(*itertools.chain(*steps))[:-1].eval()


NORMAL = np.random.default_rng(0).normal(size=(200, 9)).astype(np.float32)


@pytest.mark.quick("ReLU")
@pytest.mark.parametrize(
    "activation", [nn.ReLU, nn.LeakyReLU, nn.ReLU6, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.ELU]
)
def test_a_network_of_positive_weights_is_monotone_without_any_search(activation):
    model = module(activation)
    with torch.no_grad():
        for each in model[::2]:
            each.weight.abs_()
    for feature in (0, [1, 2]):
        line = line_of(model, NORMAL, Rule(feature, "never-decreases"), time_limit=1e-9)
        assert (line["status"], line["bound"]) == ("passed", pytest.approx(0, abs=1e-6))
    assert line_of(model, NORMAL, Rule(0, "never-increases"), time_limit=0.05)["status"] == "failed"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("source", ["scikit-learn", "torch"])
def test_an_export_is_equivalent_without_any_search(source, tmp_path):
    if source == "torch":
        model, export = module(nn.ReLU), tmp_path / "model.onnx"
        torch.onnx.export(model, (torch.zeros(1, 9),), export, dynamo=False)
    else:
        network = MLPClassifier((64, 32), max_iter=60, learning_rate_init=0.01, random_state=0)
        model = make_pipeline(StandardScaler(), network).fit(
            NORMAL, NORMAL[:, 0] > NORMAL[:, 1] ** 2
        )
        export = to_onnx(model, NORMAL[:1], options={"zipmap": False})
    found = paribus.compare(model, export, NORMAL, scope="all", time_limit=1e-9)
    assert found.equivalent and 0 < found.bound <= found.tolerance <= 0.005
    strict = paribus.compare(model, export, NORMAL, scope="all", time_limit=1e-9, tolerance=1e-9)
    assert not strict.equivalent


def test_a_bound_allows_for_the_rounding_of_sums_that_cancel():
    """In float32, (x + 256) - 256 is x to the nearest 2**-15, which no row shows."""
    model = module(nn.ReLU, (1, 1, 1))
    with torch.no_grad():
        for each, bias in zip(model[::2], (256, -256), strict=True):
            each.weight.fill_(1), each.bias.fill_(bias)
    schema = Schema([Feature(0, "continuous", low=0, high=0.99999, span=1)])
    assert model(torch.tensor([0.99999])).item() == 1
    rows = np.zeros((2, 1), np.float32)
    for limit, is_proved in ((0.999995, False), (1.00001, False), (1.001, True)):
        line = line_of(model, rows, Rule(expect="at-most", limit=limit), schema=schema)
        assert (line["status"] == "passed") == is_proved and line["guarantee"] != "sampled"


class Embedded(nn.Module):
    def __init__(self):
        super().__init__()
        self.rest = module(nn.ReLU, (5, 8, 1))
        self.table = nn.Embedding(6, 3)

    def forward(self, numbers, codes):
        return self.rest(torch.cat([numbers, self.table(codes[:, 0])], dim=1))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["embedding", "keras", "imputer"])
def test_other_inputs_are_bounded_too(kind):
    every = np.array(list(itertools.product(range(6), repeat=3)), np.float32)
    if kind == "embedding":
        own, x = Embedded().eval(), torch.tensor(every)
        y = own(x[:, :2], x[:, 2:].long()).detach().numpy()
        every = pd.DataFrame(every, columns=list("abc")).astype(int).astype({"c": "category"})
        model = paribus.Model(own, inputs={"numbers": ["a", "b"], "codes": ["c"]})
    elif kind == "keras":
        keras = pytest.importorskip("keras")
        keras.utils.set_random_seed(0)
        dense = [keras.layers.Dense(6, "relu"), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input((3,)), keras.layers.Rescaling(0.5, -1), *dense])
        y = model.predict(every, verbose=0)
    else:
        every[every[:, 0] == 5, 0] = np.nan
        steps = SimpleImputer(add_indicator=True), MLPRegressor(max_iter=20, random_state=0)
        model = make_pipeline(*steps).fit(every, np.isnan(every[:, 0]) + every[:, 1])
        y = model.predict(every)
    for limit, status in ((y.max() + 1e-3, "passed"), (y.max() - 1e-3, "failed")):
        rule, schema = Rule(expect="at-most", limit=float(limit)), Schema.infer(every)
        assert line_of(model, every[::7], rule, schema=schema)["status"] == status


@pytest.mark.quick("dense")
@pytest.mark.parametrize("kind", ["dense", "convolution"])
def test_the_ball_about_an_image_is_proved_or_broken(kind):
    torch.manual_seed(0)
    first = [nn.Flatten(), nn.Linear(784, 32), nn.ReLU()]
    if kind == "convolution":
        first = [nn.Conv2d(1, 2, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    model = nn.Sequential(*first, nn.Linear(32, 3)).eval()
    images = np.random.default_rng(0).random((4, 1, 28, 28)).astype(np.float32)
    rule = Rule(expect="flat", scope="near", scale="decision")
    classifier = paribus.Model(model, returns="logits")
    lines = {
        around: paribus.check(classifier, images, rule, around=around, time_limit=0.2).near(rule)
        for around in (1e-4, 0.5)
    }
    assert (lines[1e-4]["status"] == "proved").all() and (lines[0.5]["status"] == "broken").all()
    shifted = torch.tensor(
        images + lines[0.5]["safe_around"].to_numpy("float32")[:, None, None, None]
    )
    assert (model(shifted.clip(0, 1)).argmax(1) == model(torch.tensor(images)).argmax(1)).all()


STEPS = {
    "leaky": lambda b, x: b.activation(x, leak=np.array([0.1, -0.5, 2.0, 0.0])),
    "clipped": lambda b, x: b.activation(x, -0.5, 1.0),
    "maximum": lambda b, x: b.maximum(x, np.array([[0, 1, 2], [1, 2, 3]])),
    "tanh": lambda b, x: b.smooth(x, functions.Tanh()),
    "sine": lambda b, x: b.smooth(x, functions.Sine()),
    "softplus": lambda b, x: b.smooth(x, functions.Softplus(20)),
    "elu": lambda b, x: layers.elu(b, x, 1.7),
    "gelu": lambda b, x: layers.gelu(b, x, by_tanh=True),
    "silu": layers.silu,
    "softmax": lambda b, x: layers.softmax(b, x, np.arange(4).reshape(2, 2), 1),
    "normalised": lambda b, x: layers.normalised(b, x, 4, 1e-2),
    "matrices": lambda b, x: b.product(x, x, (1, 2, 2, 2)),
}


@pytest.mark.parametrize("name", STEPS)
def test_no_point_of_a_box_exceeds_its_bound_and_small_boxes_are_tight(name):
    rng, builder, value = np.random.default_rng(0), NetworkBuilder(3), 0
    for _ in range(2):
        sums = builder.linear(
            {value: rng.normal(size=(builder.widths[value], 4))}, rng.normal(size=4)
        )
        value = STEPS[name](builder, sums)
    network = builder.finish(builder.linear({value: rng.normal(size=(builder.widths[value], 1))}))
    circuit, count = Circuit(np.array([3])), 120
    head = circuit.add(network, Linear({0: np.eye(3)}, np.zeros(3), {}, np.zeros(3)), 1e-15)
    middle, radius = rng.normal(size=(count, 3)), np.geomspace(1e-6, 3, count)[:, None]
    with np.errstate(all="ignore"):
        enclosure = BoxEnclosure.of(circuit, Interval(middle - radius, middle + radius))
        heads = Heads(enclosure, head, np.arange(count), np.zeros(count, np.int64))
        tops = heads.tuned(np.full((count, circuit.starts[-1]), np.nan, np.float32), 4)[0].top
    points = middle + radius * rng.uniform(-1.5, 1.5, (100, count, 3)).clip(-1, 1)
    seen = network(points.reshape(-1, 3)).reshape(100, count).max(axis=0)
    assert (seen <= tops).all() and (tops - seen)[:10].max() < 1e-3
