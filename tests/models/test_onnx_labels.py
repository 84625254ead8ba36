"""An ONNX classifier's output of labels names its classes, and is its decision."""

import numpy as np
import onnxruntime
import pytest
from made import to_onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import paribus
from paribus.models.registry import adapt

X = np.arange(-40, 41, dtype=np.float32)[:, None]
SCHEMA = paribus.Schema.infer(X)
MODELS = {
    "bag": BaggingClassifier(DecisionTreeClassifier(), 3, random_state=0),
    "stack": StackingClassifier([("tree", DecisionTreeClassifier())], cv=2),
    "neighbours": KNeighborsClassifier(1),
    "linear": LogisticRegression(),
}


def labels_of(graph, rows):
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(None, {"X": rows})[0].ravel()


@pytest.mark.parametrize("labels", [(2, 1), ("yes", "no"), (7, 3, 5)], ids=["two", "text", "three"])
@pytest.mark.parametrize("name", MODELS)
def test_classes_are_those_of_the_source(name, labels):
    y = np.repeat(labels, 81)[:: len(labels)]
    model = MODELS[name].fit(X, y)
    adapter = adapt(to_onnx(model, X[:1], options={id(model): {"zipmap": False}}))
    assert adapter.classes == tuple(sorted(labels))
    assert (adapter.predicts(X, 0) == (model.predict(X) == min(labels))).all()


def cut_at(kind, sides, cutoff=0.8):
    """The chance of the second class rises with X. The label is 9 where the comparison holds."""
    stored = {"tenth": 0.1, "one": 1.0, "cutoff": cutoff}
    stored = {name: np.float32(value) for name, value in stored.items()}
    stored |= {"nine": np.int64(9), "four": np.int64(4)}
    nodes = [
        make_node("Mul", ["X", "tenth"], ["margin"]),
        make_node("Sigmoid", ["margin"], ["second"]),
        make_node("Sub", ["one", "second"], ["first"]),
        make_node("Concat", ["first", "second"], ["probabilities"], axis=1),
        make_node(kind, sides, ["holds"]),
        make_node("Where", ["holds", "nine", "four"], ["label"]),
    ]
    made = helper.make_graph(
        nodes,
        "cut",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, 1])],
        [
            helper.make_tensor_value_info("label", TensorProto.INT64, [None, 1]),
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [None, 2]),
        ],
        [numpy_helper.from_array(np.array(value), name) for name, value in stored.items()],
    )
    return helper.make_model(made, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def assert_nearest(graph, want):
    own = labels_of(graph, X) == want
    row = X[~own][[len(X[~own]) // 2]]
    line = paribus.recourse(graph, row, want=want, schema=SCHEMA).to_frame().iloc[0]
    assert (line.status, line.new_value) == ("found", X[own][np.abs(X[own] - row).argmin()])


@pytest.mark.parametrize("want", [4, 9])
@pytest.mark.parametrize(
    ("kind", "sides", "cutoff"),
    [
        ("Greater", ["second", "cutoff"], 0.5),
        ("GreaterOrEqual", ["second", "cutoff"], 0.5),
        ("Less", ["first", "cutoff"], 0.8),
        ("LessOrEqual", ["cutoff", "second"], 0.3),
    ],
)
def test_a_cut_off_in_the_graph_decides(kind, sides, cutoff, want):
    assert_nearest(cut_at(kind, sides, cutoff), want)


def test_a_rule_that_is_not_read_is_not_taken_for_the_highest_score():
    assert_nearest(cut_at("Greater", ["margin", "cutoff"]), 9)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("want", [0, 1])
def test_a_support_vector_machine_decides_by_its_margin(kernel, want):
    y = (X[:, 0] + np.random.default_rng(0).normal(0, 15, 81) > 28).astype(int)
    model = SVC(kernel=kernel, probability=True, class_weight="balanced", random_state=0).fit(X, y)
    assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()
    assert_nearest(to_onnx(model, X[:1]), want)
