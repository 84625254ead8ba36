"""The methods by name, and a user's own function as one of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from paribus.attribution import slopes
from paribus.attribution.job import Explained, Job, Method
from paribus.attribution.methods import gradients, ig_exact, lime, shap, tree_shap
from paribus.core.arrays import dense
from paribus.core.errors import InputError, unknown
from paribus.core.rows import as_rows

MethodLike = str | Callable[..., Any]

METHODS = {
    "shap": Method(shap.run),
    "tree_shap": Method(tree_shap.interventional, tree_shap.unfit_to_unfold),
    "tree_shap_path": Method(tree_shap.path_dependent, tree_shap.unfit, slow=False),
    "ig": Method(gradients.integrated, gradients.unfit_to_integrate),
    "ig_exact": Method(ig_exact.run, ig_exact.unfit),
    "gradient": Method(gradients.plain, slopes.unfit, slow=False),
    "smoothgrad": Method(gradients.smoothed, slopes.unfit),
    "lime": Method(lime.run),
}


def resolve(method: MethodLike) -> tuple[str, Method]:
    if callable(method):
        return getattr(method, "__name__", type(method).__name__), Method(
            lambda job: _own(method, job), slow=False
        )
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, list(METHODS))
    return method, METHODS[method]


def _own(method: Callable[..., Any], job: Job) -> Explained:
    """The user's `method(predict, X, background)`. `predict` keeps the gradient of a tensor."""

    def predict(rows: Any) -> Any:
        if hasattr(rows, "requires_grad"):
            return slopes.torch_function(job, encoded=False)(rows)
        return job.ask(as_rows(rows))

    if job.background.values is None:
        raise InputError(
            "A method of your own needs background rows. Give those instead of 'blur'."
        )
    result = method(
        predict, job.table.rows.native, job.study.table.decode(job.background.values).native
    )
    result = result.detach().cpu() if hasattr(result, "detach") else result
    values = dense(result.values if hasattr(result, "base_values") else result)
    if len(values) != len(job.table) or values.size != job.table.values.size:
        raise InputError(
            f"The method returned shape {values.shape} for rows of shape "
            f"{(len(job.table), *job.table.shape)}. It must return one number per cell."
        )
    return Explained(np.reshape(values, job.table.values.shape))
