"""A tree classifier's margins, which ONNX gives only after its own sigmoid or softmax."""

import copy
from dataclasses import dataclass

import onnx

from paribus.models.onnx.parts import needed

_IDLE = ("Identity", "ZipMap", "Cast")


@dataclass(frozen=True)
class Margins:
    """They are the scores of the node that makes `result`, without its transform.

    If `single`, only the second of two columns is a margin.
    """

    result: str
    single: bool

    def model(self, model: onnx.ModelProto) -> onnx.ModelProto:
        bare = copy.deepcopy(model)
        for each in needed(bare.graph.node, self.result)[-1].attribute:
            if each.name == "post_transform":
                each.s = b"NONE"
        return bare


def margins_of(model: onnx.ModelProto, output: str) -> Margins | None:
    makers = {name: node for node in model.graph.node for name in node.output}
    while output in makers and makers[output].op_type in _IDLE:
        output = makers[output].input[0]
    if output not in makers or makers[output].op_type != "TreeEnsembleClassifier":
        return None
    settings = {each.name: each for each in makers[output].attribute}
    if not {"post_transform", "class_ids"} <= set(settings):
        return None
    lists = [each for name, each in settings.items() if name.startswith("classlabels")]
    labels = sum(len(each.ints) + len(each.strings) for each in lists)
    transform = settings["post_transform"].s
    if transform != b"LOGISTIC" and (transform != b"SOFTMAX" or labels <= 2):
        return None
    single = labels == 2 and not any(settings["class_ids"].ints)
    base = [each for name, each in settings.items() if name.startswith("base_values")]
    if single and any(len(each.floats) > 1 or max(each.t.dims, default=0) > 1 for each in base):
        return None  # onnxruntime then takes the weights for the first class's own.
    return Margins(output, single)
