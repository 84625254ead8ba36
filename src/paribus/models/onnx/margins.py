"""A classifier's margins, which ONNX gives only after its own sigmoid or softmax."""

import copy
from dataclasses import dataclass

import onnx

from paribus.models.onnx.parts import needed

_IDLE = ("Identity", "ZipMap", "Cast")


@dataclass(frozen=True)
class Margins:
    """They are the scores of the node that makes `result`, without its transform.

    If `single`, only the second of two columns is a margin. If the margin `decides`, the
    probabilities were fitted afterwards, and don't pass one half where the label turns.
    """

    result: str
    single: bool
    decides: bool = False

    def model(self, model: onnx.ModelProto) -> onnx.ModelProto:
        bare = copy.deepcopy(model)
        settings = needed(bare.graph.node, self.result)[-1].attribute
        for each in list(settings):
            if each.name == "post_transform":
                each.s = b"NONE"
            elif each.name in ("prob_a", "prob_b"):
                settings.remove(each)
        return bare


def margins_of(model: onnx.ModelProto, output: str) -> Margins | None:
    makers = {name: node for node in model.graph.node for name in node.output}
    while output in makers and makers[output].op_type in _IDLE:
        output = makers[output].input[0]
    if output not in makers:
        return None
    kind, settings = makers[output].op_type, {each.name: each for each in makers[output].attribute}
    if kind == "SVMClassifier" and "prob_a" in settings and len(settings["prob_a"].floats) == 1:
        return Margins(output, single=True, decides=True)
    if kind != "TreeEnsembleClassifier" or not {"post_transform", "class_ids"} <= set(settings):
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
