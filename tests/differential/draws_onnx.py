"""ONNX graphs with opsets, operators and attributes drawn from onnx's own schemas."""

import functools

import numpy as np
import onnx
import onnxruntime
from differential.case import Case, RefusedError, pick
from made import to_onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn import linear_model, neural_network, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline

_SHAPE = (2, 5, 4)
_READ = (
    *("Relu", "LeakyRelu", "PRelu", "Clip", "Abs", "Neg", "Dropout", "Identity", "Conv", "MaxPool"),
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "BatchNormalization", "Pad", "Slice"),
    *("Split", "Unsqueeze", "Transpose", "Flatten", "ReduceMean", "ReduceMax", "ReduceSum", "Add"),
    *("Sub", "Mul", "Div", "Max", "Min", "Sum", "Gather", "Tile", "MatMul", "Concat"),
)
_UNREAD = ("Elu", "Selu", "ThresholdedRelu", "HardSigmoid", "Softmax", "Floor", "LpPool", "Tanh")


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def node(kind, opset, inputs, outputs, stored, **given):
    """Each setting becomes an attribute or an input, as this opset has it, or is left out."""
    schema = onnx.defs.get_schema(kind, opset)
    names = [*inputs, *[""] * (len(schema.inputs) - len(inputs))]
    for at, each in enumerate(schema.inputs):
        if (value := given.get(each.name)) is not None:
            names[at] = f"{outputs[0]} {each.name}"
            value = np.asarray(value)
            stored[names[at]] = value.astype(np.float32) if value.dtype.kind == "f" else value
    while not names[-1]:
        names.pop()
    kept = {name: given[name] for name in schema.attributes if given.get(name) is not None}
    return helper.make_node(kind, names, outputs, **kept)


def graph(nodes, stored, opset, width=3, **more):
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, width])
    wanted = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in stored.items()]
    sets = [helper.make_opsetid("", opset), *more.pop("sets", [])]
    made = helper.make_graph(nodes, "drawn", [given], [wanted], weights)
    return helper.make_model(made, opset_imports=sets, ir_version=10, **more)


@functools.cache
def newest_opset():
    for opset in range(onnx.defs.onnx_opset_version(), 7, -1):
        try:
            session(graph([helper.make_node("Relu", ["x"], ["y"])], {}, opset))
        except Exception:
            continue
        return opset
    return 7


def _settings(rng, kind):
    def pair(*options):
        return [pick(rng, *options), pick(rng, *options)]

    other = rng.normal(size=pick(rng, (), (4,), (2, 1, 1), (1, 2, 5, 4)))
    given = {"axis": pick(rng, 1, 2, 3), "alpha": pick(rng, None, 0.3, -2.0), "B": other}
    if kind.endswith("Pool") or kind == "Conv":
        kernel, auto = pair(1, 2, 3), pick(rng, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
        group = pick(rng, 1, 2)
        return {
            **{"kernel_shape": kernel, "strides": pair(1, 2, 3), "auto_pad": auto, "group": group},
            "pads": None if auto else pair(0, 1) + pair(0, 1, 2),
            "dilations": None if auto and "SAME" in auto else pick(rng, None, pair(1, 2)),
            **{name: pick(rng, 0, 1) for name in ("ceil_mode", "count_include_pad")},
            **{"W": rng.normal(size=(4, 2 // group, *kernel)), "B": rng.normal(size=4)},
        }
    if kind == "BatchNormalization":
        names = ("scale", "B", "mean", "var", "input_mean", "input_var")
        return {name: rng.uniform(0.1, 2, 2) for name in names} | {"epsilon": pick(rng, None, 0.5)}
    if kind == "Pad":
        filling, mode = pick(rng, None, 1.5), pick(rng, None, "constant", "edge", "reflect")
        pads = [0, 0, *pair(0, 1, -1), 0, 0, *pair(0, 2, -1)]
        return {"pads": pads, "mode": mode, "value": filling, "constant_value": filling}
    if kind == "Slice":
        ends, steps = pair(3, 99, -1), pick(rng, None, pair(1, 2))
        return {"starts": pair(0, 1, -3), "ends": ends, "axes": [2, 3], "steps": steps}
    if kind in ("Split", "Flatten"):
        return {"axis": 3 if kind == "Split" else 1, "split": [1, 3]}
    return given | {
        **{"min": pick(rng, None, -0.5), "max": pick(rng, None, 0.4), "slope": other},
        "axes": pick(rng, [1], [2, 3], [3, 1]),
        "keepdims": pick(rng, None, 0, 1),
        "perm": [0, *(1 + rng.permutation(3)).tolist()],
        **{"indices": pick(rng, 1, [1, 0, 1]), "repeats": [1, 2, 1, 2], "ratio": 0.3},
        **({"B": rng.normal(size=pick(rng, (4,), (4, 2)))} if kind == "MatMul" else {}),
    }


def operators(rng):
    opset, kind = int(rng.integers(7, newest_opset() + 1)), pick(rng, *_READ, *_UNREAD)
    kind = pick(rng, kind, kind, kind, "AveragePool", "MaxPool", "Pad")
    given, stored = _settings(rng, kind), {"shape": np.array([-1, *_SHAPE])}
    size, outputs = int(np.prod(_SHAPE)), pick(rng, 1, 3)
    takes = ["planes", "bent"] if kind in ("Max", "Min", "Sum", "Concat") else ["planes"]
    X = rng.normal(size=(64, 3)).astype(np.float32)
    try:
        nodes = [
            node("Gemm", opset, ["x"], ["wide"], stored, **_dense(rng, 3, size)),
            helper.make_node("Reshape", ["wide", "shape"], ["planes"]),
            helper.make_node("LeakyRelu", ["planes"], ["bent"], alpha=-0.5),
            node(kind, opset, takes, ["rest", "made"][kind != "Split" :], stored, **given),
            helper.make_node("Flatten", ["made"], ["y"]),
        ]
        size = session(graph(nodes, stored, opset)).run(None, {"x": X})[0].shape[1]
        link = pick(rng, "Identity", "Sigmoid", "Softmax", "LogSoftmax")
        nodes[-1:] = [
            helper.make_node("Flatten", ["made"], ["flat"]),
            node("Gemm", opset, ["flat"], ["raw"], stored, **_dense(rng, size, outputs)),
            helper.make_node(link, ["raw"], ["y"]),
        ]
        own = session(model := graph(nodes, stored, opset))
        scores = own.run(None, {"x": X})[0]
    except Exception as error:
        raise RefusedError from error
    if not np.abs(scores).max() < 1e20:
        raise RefusedError
    settings = {"opset": opset, "node": helper.printable_node(nodes[3]), "link": link}
    settings |= {name: v.tolist() for name, v in stored.items() if v.dtype.kind == "i"}
    options, exact = {"output": 1} if outputs > 1 else {}, kind in _READ
    given = pick(rng, model, own)
    return Case(
        given, lambda rows: own.run(None, {"x": rows})[0], X, settings, options, 2**-23, exact
    )


def _dense(rng, inputs, outputs):
    flipped, weights = pick(rng, 0, 1), rng.normal(size=(inputs, outputs)) / np.sqrt(inputs + 1)
    factors = {"alpha": pick(rng, None, 0.5), "beta": pick(rng, None, -2.0), "transB": flipped}
    return {"B": weights.T if flipped else weights, "C": rng.normal(size=outputs), **factors}


def exports(rng):
    X = rng.normal(size=(64, 3)).astype(np.float32)
    y = np.argsort(np.argsort(X[:, 0] + X[:, 1])) % pick(rng, 2, 3)
    activation = pick(rng, "relu", "relu", "identity", "tanh")
    last = pick(
        rng,
        *[neural_network.MLPClassifier(5, activation, max_iter=5, random_state=0)] * 4,
        linear_model.SGDClassifier(
            pick(rng, *linear_model.SGDClassifier.loss_functions), random_state=0
        ),
        linear_model.LogisticRegression(),
        linear_model.Perceptron(),
        svm.LinearSVC(random_state=0),
        tree.DecisionTreeClassifier(max_depth=3, random_state=0),
    )
    first = pick(rng, preprocessing.StandardScaler(), preprocessing.MinMaxScaler(), "passthrough")
    opset = int(rng.integers(11, 19))
    zipmap = {} if isinstance(last, svm.LinearSVC) else {"zipmap": pick(rng, False, True)}
    try:
        pipeline = make_pipeline(first, last).fit(X, y)
        own = session(
            model := to_onnx(pipeline, X[:1], options={id(last): zipmap}, target_opset=opset)
        )
    except Exception as error:
        raise RefusedError from error

    def predict(rows):
        scores = own.run(None, {"X": rows})[1]
        return [list(each.values()) for each in scores] if isinstance(scores, list) else scores

    exact = isinstance(last, neural_network.MLPClassifier) and activation != "tanh"
    settings = {"pipeline": str(pipeline), "opset": opset, **zipmap}
    return Case(model, predict, X, settings, {"output": 1}, 2**-23, exact)


DRAWS = {"onnx operators": operators, "onnx exports": exports}
