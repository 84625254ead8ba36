"""The ONNX operators that are known, by domain, version and attributes, and how to run one alone.

A version that is not listed may mean something else, so it is refused until someone has read it.
"""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx import helper, numpy_helper

from paribus.core.aliases import Level, Record
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError, first_line

ML = "ai.onnx.ml"
_WINDOW = "auto_pad dilations kernel_shape pads strides"
_REDUCTION = "axes keepdims noop_with_empty_axes"
ENSEMBLES = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble")
LINEAR = ("LinearClassifier", "LinearRegressor")
_NODES = (
    "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
    "nodes_modes nodes_truenodeids post_transform"
)
_OLD_TREES = (
    f"{_NODES} nodes_nodeids nodes_treeids nodes_values nodes_values_as_tensor base_values "
    "base_values_as_tensor nodes_hitrates_as_tensor"
)
_CLASSES = (
    "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
    "classlabels_int64s classlabels_strings"
)
_TARGETS = (
    "target_ids target_nodeids target_treeids target_weights target_weights_as_tensor n_targets "
    "aggregate_function"
)
_NEW_TREES = (
    f"{_NODES} nodes_splits nodes_trueleafs nodes_falseleafs tree_roots leaf_targetids "
    "leaf_weights membership_values n_targets aggregate_function"
)
_LINEAR = "coefficients intercepts post_transform"
_LABELS = " ".join(
    [f"{side}_{kind}" for side in ("keys", "values") for kind in ("floats", "int64s", "strings")]
    + [f"default_{kind}" for kind in ("float", "int64", "string", "tensor")]
)
_IMPUTED = "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"


def _table(
    lines: list[tuple[str, str, int, int, str]],
) -> dict[tuple[str, str], tuple[int, int, str]]:
    return {
        (domain, name): (oldest, newest, attributes)
        for domain, names, oldest, newest, attributes in lines
        for name in names.split()
    }


_KNOWN = _table(
    [
        ("", "Identity Size", 1, 25, ""),
        ("", "Shape", 1, 25, "start end"),
        ("", "Reshape", 5, 25, "allowzero"),
        ("", "Flatten", 1, 25, "axis"),
        ("", "Squeeze Unsqueeze", 1, 25, "axes"),
        ("", "Transpose", 1, 25, "perm"),
        ("", "Slice", 1, 13, "axes starts ends"),
        ("", "Gather Concat Softmax LogSoftmax", 1, 13, "axis"),
        ("", "Pad", 2, 25, "mode pads value"),
        ("", "Split", 2, 18, "axis split num_outputs"),
        ("", "Expand Tile Sigmoid Neg Abs Sum Max Min", 6, 13, ""),
        ("", "Dropout", 7, 22, "ratio seed"),
        ("", "Cast", 6, 28, "to saturate round_mode"),
        ("", "Add Sub Mul Div", 7, 14, ""),
        ("", "Relu", 6, 14, ""),
        ("", "LeakyRelu", 6, 16, "alpha"),
        ("", "PRelu", 7, 16, ""),
        ("", "Exp Log Sqrt Tanh Reciprocal Erf", 6, 13, ""),
        ("", "Pow", 7, 15, ""),
        ("", "Softplus HardSwish Mish", 1, 22, ""),
        ("", "Elu", 6, 22, "alpha"),
        ("", "Selu", 6, 22, "alpha gamma"),
        ("", "HardSigmoid", 6, 22, "alpha beta"),
        ("", "Gelu", 20, 20, "approximate"),
        ("", "LayerNormalization", 17, 17, "axis epsilon stash_type"),
        ("", "Clip", 6, 13, "min max"),
        ("", "BatchNormalization", 7, 15, "epsilon momentum spatial training_mode"),
        ("", "MatMul", 1, 13, ""),
        ("", "Gemm", 7, 13, "alpha beta transA transB"),
        ("", "Conv", 1, 22, f"{_WINDOW} group"),
        ("", "MaxPool", 1, 22, f"{_WINDOW} ceil_mode storage_order"),
        ("", "AveragePool", 1, 22, f"{_WINDOW} ceil_mode count_include_pad"),
        ("", "GlobalAveragePool GlobalMaxPool", 1, 22, ""),
        ("", "ReduceMean", 1, 18, _REDUCTION),
        ("", "ReduceSum", 1, 13, _REDUCTION),
        ("", "ReduceMax", 1, 20, _REDUCTION),
        (ML, "Scaler", 1, 1, "offset scale"),
        (ML, "ZipMap", 1, 1, "classlabels_int64s classlabels_strings"),
        (ML, "LinearRegressor", 1, 1, f"{_LINEAR} targets"),
        (
            ML,
            "LinearClassifier",
            1,
            1,
            f"{_LINEAR} classlabels_ints classlabels_strings multi_class",
        ),
        (ML, "Normalizer", 1, 1, "norm"),
    ]
)
"""For each operator that may take the input: its oldest and newest version, and its attributes."""
_TABULAR = _KNOWN | _table(
    [
        ("", "Floor Ceil Sign", 6, 13, ""),
        ("", "Round", 11, 22, ""),
        ("", "Less Greater Equal LessOrEqual GreaterOrEqual And Or", 7, 19, ""),
        ("", "Not Where IsNaN", 1, 20, ""),
        ("", "ArgMax ArgMin", 1, 13, "axis keepdims select_last_index"),
        ("", "ReduceMin", 1, 20, _REDUCTION),
        (ML, "ArrayFeatureExtractor", 1, 1, ""),
        (ML, "Binarizer", 1, 1, "threshold"),
        (ML, "Imputer", 1, 1, _IMPUTED),
        (ML, "OneHotEncoder", 1, 1, "cats_int64s cats_strings zeros"),
        (ML, "CategoryMapper", 1, 1, "cats_int64s cats_strings default_int64 default_string"),
        (ML, "LabelEncoder", 2, 4, f"{_LABELS} keys_tensor values_tensor"),
        (ML, "TreeEnsembleClassifier", 1, 3, f"{_OLD_TREES} {_CLASSES}"),
        (ML, "TreeEnsembleRegressor", 1, 3, f"{_OLD_TREES} {_TARGETS}"),
        (ML, "TreeEnsemble", 5, 5, _NEW_TREES),
    ]
)
"""And those that may stand around trees, or before a network."""
_VALUES: dict[str, tuple[Level, ...]] = {
    "mode": (b"constant", b"reflect", b"edge", b"wrap"),
    "auto_pad": (b"NOTSET", b"VALID", b"SAME_UPPER", b"SAME_LOWER"),
    "approximate": (b"none", b"tanh"),
    "spatial": (1,),
    "stash_type": (1,),
    "training_mode": (0,),
    "transA": (0,),
    "to": (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE),
    **dict.fromkeys(("ceil_mode", "count_include_pad", "keepdims", "transB"), (0, 1)),
}
_TYPES = ("FLOAT", "DOUBLE", "INT32", "INT64", "BOOL", "STRING")
_TABULAR_VALUES = _VALUES | {"to": tuple(getattr(onnx.TensorProto, name) for name in _TYPES)}
_REPEATABLE = {name for domain, name in _KNOWN if not domain and name != "Dropout"} | {
    *("Constant", "ConstantOfShape", "CastLike", "Range", "Equal", "Less", "Greater", "Not"),
    *("And", "Or", "Where", "Mod", "Floor"),
    *("Ceil", "ReduceProd", "ReduceMin", "ReduceL1", "ReduceL2", "Trilu", "EyeLike"),
    *("DequantizeLinear", "QuantizeLinear", "ScatterND", "GatherND", "Einsum", "Sign", "Round"),
}
"""Operators that give the same result each time, so that onnxruntime can work out constants."""


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with its local functions written out."""
    for function in model.functions:
        standard = onnx.defs.has(function.name, domain_of(function))
        if standard or function.domain.startswith("com.microsoft") or function.attribute_proto:
            raise NotExactError(f"the ONNX file defines its own {function.name}, which is not read")
    try:
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:
        raise NotExactError(f"the ONNX functions can't be inlined ({first_line(error)})") from error


def domain_of(part: onnx.NodeProto | onnx.FunctionProto | onnx.OperatorSetIdProto) -> str:
    return "" if part.domain == "ai.onnx" else str(part.domain)


def session_of(
    data: bytes, threads: int = 0, optimised: bool = True
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])


class Operators:
    """The operators in the versions that one model imports."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.opsets = {domain_of(each): each.version for each in model.opset_import}
        self.ir_version = model.ir_version
        if len({(domain_of(each), each.version) for each in model.opset_import}) > len(self.opsets):
            raise NotExactError("the ONNX file imports two versions of one set of operators")

    def settings(self, node: onnx.NodeProto, tabular: bool = False) -> Record:
        """The attributes of a node that takes the input, if all about it is known."""
        domain, kind = domain_of(node), node.op_type
        known, values = (_TABULAR, _TABULAR_VALUES) if tabular else (_KNOWN, _VALUES)
        if (domain, kind) not in known or domain not in self.opsets:
            name = f"{domain}.{kind}" if domain not in ("", ML) else kind
            raise NotExactError(f"the ONNX graph uses {name}, which is not read")
        oldest, newest, attributes = known[domain, kind]
        if not oldest <= self._version(node) <= newest:
            raise NotExactError(
                f"the ONNX graph's {kind} of opset {self.opsets[domain]} is not read"
            )
        settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        for name, value in settings.items():
            if name not in attributes.split() or value not in values.get(name, [value]):
                shown = onnx.TensorProto.DataType.Name(value) if name == "to" else repr(value)
                shown = shown if len(shown) < 40 else "..."
                raise NotExactError(f"the ONNX graph's {kind} with {name}={shown} is not read")
        return settings

    def _version(self, node: onnx.NodeProto) -> int:
        """0 where the installed onnx is older than the file, and so can't tell."""
        domain = domain_of(node)
        latest = onnx.defs.onnx_ml_opset_version() if domain else onnx.defs.onnx_opset_version()
        if self.opsets[domain] > latest or not onnx.defs.has(node.op_type, domain):
            return 0
        return int(onnx.defs.get_schema(node.op_type, self.opsets[domain], domain).since_version)

    def is_repeatable(self, node: onnx.NodeProto) -> bool:
        return not domain_of(node) and node.op_type in _REPEATABLE

    def constant(self, node: onnx.NodeProto, inputs: Sequence[Array | None]) -> list[Array]:
        if not self.is_repeatable(node):
            raise NotExactError(f"the ONNX graph uses {node.op_type}, which is not read")
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return [numpy_helper.to_array(node.attribute[0].t)]
        return [np.asarray(inputs[0])] if node.op_type == "Identity" else self.run(node, inputs)

    def run(self, node: onnx.NodeProto, inputs: Sequence[Array | None]) -> list[Array]:
        """onnxruntime's own result, whatever this version of the operator means."""
        names = ["" if each is None else f"in{at}" for at, each in enumerate(inputs)]
        feed = {name: np.asarray(each) for name, each in zip(names, inputs, strict=True) if name}
        results = [f"out{at}" for at in range(len(node.output))]
        alone = helper.make_node(node.op_type, names, results)
        alone.attribute.extend(node.attribute)
        try:
            given = [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
                for name, x in feed.items()
            ]
            wanted = list(map(helper.make_empty_tensor_value_info, results))
            model = helper.make_model(
                helper.make_graph([alone], "alone", given, wanted),
                opset_imports=[helper.make_opsetid("", self.opsets[""])],
                ir_version=self.ir_version,
            )
            return list(
                session_of(model.SerializeToString(), threads=1, optimised=False).run(None, feed)
            )
        except Exception as error:
            reason = f"the ONNX graph's {node.op_type} can't be run alone ({first_line(error)})"
            raise NotExactError(reason) from error


def initializers(graph: onnx.GraphProto) -> dict[str, Array]:
    """One that is also an input keeps its value, since Paribus never feeds it."""
    stored = [*graph.initializer, *(each.values for each in graph.sparse_initializer)]
    if any(each.data_location == each.EXTERNAL for each in stored):
        raise NotExactError("the ONNX model's weights lie in another file, which is not loaded")
    if len({each.name for each in stored}) < len(stored):
        raise NotExactError("the ONNX graph gives two weights one name")
    known = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    return known | {each.values.name: _dense(each) for each in graph.sparse_initializer}


def _dense(tensor: onnx.SparseTensorProto) -> Array:
    values, indices = map(numpy_helper.to_array, (tensor.values, tensor.indices))
    whole = np.zeros(tensor.dims, values.dtype)
    whole[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, whole.shape)] = (
        values
    )
    return whole
