"""What the ONNX reader takes in, by domain, version and attribute, and what it refuses."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from differential.draws_onnx import graph, node, session
from made import to_onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from sklearn.linear_model import LogisticRegression, SGDClassifier
from slow import assert_exact

import paribus
from paribus.models.registry import adapt

X = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)


def around(middle, opset, stored=None, shape=(1, 6), **more):
    """Nodes from "a", of this shape for each row, to "b", whose sum of ramps is the answer."""
    weights = np.random.default_rng(0).normal(size=(3, np.prod(shape))).astype(np.float32)
    stored = {"w": weights, "shape": np.array([-1, *shape]), **(stored or {})}
    nodes = [
        make_node("MatMul", ["x", "w"], ["wide"]),
        make_node("Reshape", ["wide", "shape"], ["a"]),
        *middle,
        make_node("Flatten", ["b"], ["flat"]),
        make_node("Relu", ["flat"], ["ramps"]),
        node("ReduceSum", opset, ["ramps"], ["y"], stored, axes=[1]),
    ]
    return graph(nodes, stored, opset, **more)


def single(kind, opset, **settings):
    stored = {}
    return around([node(kind, opset, ["a"], ["b"], stored, **settings)], opset, stored)


def conforms(model, **options):
    own = session(model)
    assert_exact(
        model,
        lambda rows: own.run(None, {"x": rows})[0],
        X,
        **{"rows": 2, "steps": False, "rounding": 3e-6, "near": 5e-3, "features": [0]} | options,
    )


def reason(model):
    with pytest.raises(paribus.NotExactError) as caught:
        adapt(model).read(X[:2])
    return str(caught.value)


READ = {
    "Unsqueeze": {"axes": [2]},
    "Squeeze": {"axes": [1]},
    "Dropout": {"ratio": 0.5},
    "Pad": {"pads": [0, 0, 2, 0, 0, -1], "value": 2.0, "constant_value": 2.0},
    "Slice": {"starts": [1], "ends": [-1], "axes": [2]},
    "Clip": {"min": 0.1, "max": 0.5},
    "ReduceMean": {"axes": [2]},
    "AveragePool": {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    | {"count_include_pad": 1},
}


@pytest.mark.quick(
    "Unsqueeze-9",
    "Squeeze-12",
    "Dropout-19",
    "Pad-9",
    "Slice-12",
    "Clip-19",
    "ReduceMean-9",
    "AveragePool-12",
)
@pytest.mark.parametrize("opset", [9, 12, 19])
@pytest.mark.parametrize("kind", READ)
def test_old_and_new_opsets(kind, opset):
    conforms(single(kind, opset, **READ[kind]))


def test_a_softmax_spans_other_axes_before_opset_13():
    def model(opset):
        nodes = [make_node("Reshape", ["x", "s"], ["a"]), make_node("Softmax", ["a"], ["b"])]
        return graph([*nodes, make_node("Flatten", ["b"], ["y"])], {"s": [-1, 3, 1]}, opset)

    conforms(model(12), output=2)
    assert "softmax over a part" in reason(model(13))


def test_a_local_function_is_read_by_its_body():
    body = [make_node("Neg", ["i"], ["n"]), make_node("Abs", ["n"], ["o"])]
    own = helper.make_function("own", "Relu", ["i"], ["o"], body, [helper.make_opsetid("", 17)])
    call, sets = make_node("Relu", ["a"], ["b"], domain="own"), [helper.make_opsetid("own", 1)]
    conforms(around([call], 17, functions=[own], sets=sets))


def test_sparse_weights_and_weights_that_are_inputs():
    model = around([make_node("Add", ["a", "c"], ["b"])], 17)
    values = numpy_helper.from_array(np.ones(1, np.float32), "c")
    indices = numpy_helper.from_array(np.array([4]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [6]))
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [3, 6]))
    conforms(model)


def casts(*kinds):
    names = ["a", *map(str, range(len(kinds) - 1)), "b"]
    return [make_node("Cast", [names[at]], [names[at + 1]], to=k) for at, k in enumerate(kinds)]


UNREAD = {
    "FLOAT16": casts(TensorProto.FLOAT16, TensorProto.FLOAT),
    "com.microsoft.Gelu": [make_node("Gelu", ["a"], ["b"], domain="com.microsoft")],
    "RandomUniform": [
        make_node("RandomUniform", [], ["r"], shape=[1]),
        make_node("Add", ["a", "r"], ["b"]),
    ],
    "training mode": [make_node("Dropout", ["a", "", "yes"], ["b"])],
    "an index": [
        make_node("MaxPool", ["a"], ["m", "i"], kernel_shape=[2]),
        make_node("Cast", ["i"], ["b"], to=TensorProto.FLOAT),
    ],
    "size of the batch": [
        make_node("Size", ["a"], ["n"]),
        make_node("Cast", ["n"], ["f"], to=TensorProto.FLOAT),
        make_node("Div", ["a", "f"], ["b"]),
    ],
    "mixes the rows": [make_node("Slice", ["a", "back", "far", "zero", "back"], ["b"])],
    "softmax over a part": [make_node("Softmax", ["a"], ["b"], axis=0)],
}


@pytest.mark.parametrize("why", UNREAD)
def test_what_is_not_known_is_refused(why):
    stored = {"yes": True, "back": [-1], "far": [-(10**9)], "zero": [0]}
    assert why in reason(
        around(UNREAD[why], 17, stored, sets=[helper.make_opsetid("com.microsoft", 1)])
    )


def test_half_precision_on_the_way_sets_the_rounding():
    assert adapt(around(UNREAD["FLOAT16"], 17)).epsilon == 2**-10


def test_margins_named_probabilities_are_raw_scores():
    y = (X[:, 0] > 0).astype(int)
    margins = to_onnx(SGDClassifier(random_state=0).fit(X, y), X[:1], options={"zipmap": False})
    assert "raw score" in paribus.probe(margins, X, output=1).output
    assert len(paribus.recourse(margins, X, want=1).to_frame())
    assert "probability" in paribus.probe(to_onnx(LogisticRegression().fit(X, y), X[:1]), X).output


def test_a_session_is_not_read_from_a_file_that_has_changed(tmp_path):
    onnx.save(single("Clip", 17, max=20.0), path := tmp_path / "m.onnx")
    own = onnxruntime.InferenceSession(path)
    assert adapt(own).read(X[:2])
    assert pickle.loads(pickle.dumps(adapt(own))).digest() == adapt(onnx.load(path)).digest()
    onnx.save(single("Clip", 17, max=30.0), path)
    assert "file" in reason(own)
    assert "file" in reason(paribus.Model(own))
    with pytest.raises(paribus.ModelError, match="new session"):
        pickle.dumps(adapt(own))
    path.unlink()
    assert set(paribus.probe(own, X).to_frame()["guarantee"]) == {"sampled"}
