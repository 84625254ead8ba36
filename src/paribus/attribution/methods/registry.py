"""The methods by name, and a user's own function as one of them."""

from functools import partial
from typing import Any, Literal, Protocol

from paribus.attribution import differentiation
from paribus.attribution.job import Method
from paribus.attribution.methods import (
    captum_classes,
    custom,
    gradients,
    ig_exact,
    lime,
    shap,
    tree_shap,
)
from paribus.core.errors import unknown

MethodName = Literal[
    "shap", "tree_shap", "tree_shap_path", "ig", "ig_exact", "gradient", "smoothgrad", "lime"
]


class CaptumLike(Protocol):
    """An instance of one of captum's attribution classes."""

    def attribute(self, *args: Any, **kwargs: Any) -> Any: ...


MethodLike = MethodName | custom.CustomMethod | CaptumLike | type[CaptumLike]

_UNSTEADY = "The model may answer differently from one batch to the next. Check that it does not."
_MISREAD = "The algorithm does not follow all that this model does. Use method='shap'."
_JUMPS = (
    "The output may jump along the path, as it does through an embedding or a rounding, or the "
    "steps may be too few. Give attribute more steps, or use method='shap'."
)

METHODS = {
    "shap": Method(shap.run, complete=_UNSTEADY),
    "tree_shap": Method(
        tree_shap.interventional, tree_shap.why_not_unfoldable, complete=_MISREAD, whole=True
    ),
    "tree_shap_path": Method(
        tree_shap.path_dependent, tree_shap.why_unsupported, slow=False, complete=_MISREAD
    ),
    "ig": Method(
        gradients.integrated,
        gradients.why_not_integrable,
        complete=_JUMPS,
        allowance=0.05,
        caveats=gradients.caveats,
    ),
    "ig_exact": Method(ig_exact.run, ig_exact.why_unsupported, complete=_MISREAD),
    "gradient": Method(
        gradients.plain, differentiation.why_unsupported, slow=False, caveats=gradients.caveats
    ),
    "smoothgrad": Method(
        gradients.smoothed, differentiation.why_unsupported, caveats=gradients.caveats
    ),
    "lime": Method(lime.run),
}


def resolve(method: MethodLike | str) -> tuple[str, Method]:
    if captum_classes.is_captum(method):
        run = partial(captum_classes.run, method)
        return captum_classes.name_of(method), Method(
            run, captum_classes.why_unsupported, whole=True
        )
    if callable(method):
        custom.require_signature(method)
        return custom.name_of(method), Method(partial(custom.run, method), slow=False)
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, list(METHODS))
    return method, METHODS[method]
