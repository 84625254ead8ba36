"""A torch model as attribution methods need it: its own layers, on one tensor of floats."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paribus.core.aliases import TableLike


@dataclass(frozen=True)
class TorchView:
    """`around(module)` takes `encode(rows)` to scores on the `scale`, for any copy of the
    `original` module. `convert(scores, scale)` takes those to another scale.

    If it `is_encoded`, the tensor is not simply the rows: it holds what the embeddings give.
    """

    original: Any
    around: Callable[[Any], Any]
    encode: Callable[[TableLike], Any]
    is_encoded: bool = False
    scale: str = "value"
    convert: Callable[[Any, str], Any] = lambda scores, _: scores


def converted(scores: Any, own: str, scale: str) -> Any:
    """A tensor of a classifier's scores, from logits to probabilities or back."""
    width = scores.shape[1]
    if scale == own:
        return scores
    if scale == "probability":
        return scores.sigmoid() if width == 1 else scores.softmax(dim=1)
    if width == 2:
        return scores[:, 1:].log() - scores[:, :1].log()
    return scores.logit() if width == 1 else scores.log()
