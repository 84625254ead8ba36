"""The descriptions of the parameters that several verbs share, said once."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])

_SHARED = {
    "model": """\
model : estimator, booster, module, callable or Model
    A fitted scikit-learn, XGBoost, LightGBM, CatBoost, PyTorch, Keras, Hugging Face or ONNX model,
    a function from rows to outputs, or a `Model`. It is never changed.""",
    "X": """\
X : DataFrame, array, sparse matrix or tensor
    The rows to study, as the model takes them: a table, or images along the first axis. `probe`,
    `check` and `audit` also take a list of texts.""",
    "features": """\
features : str, int, path, edit, Change or a list of them, default=None
    The features to move, one at a time. By default every column that can move, the tiles of an
    image, or the windows of a sequence. A tuple names one pixel. Texts need edits or changes.""",
    "radius": """\
radius : float, default=0.1
    How far a number moves each way, as a share of its span (its 1st to 99th percentile). It
    stays within the schema's bounds. A category takes every level.""",
    "delta": """\
delta : float or dict, default=None
    That distance in the feature's own units, for all features or for those named. It comes
    before `radius`.""",
    "tolerance": """\
tolerance : float, default=None
    The change of the output that counts as none. By default 1% of the output's span over the
    reference data, or over `X` if `schema` is not data.""",
    "engine": """\
engine : "auto", "exact" or Queries, default="auto"
    "auto" reads the model for an exact answer where it can, and otherwise queries it, with a
    note that says why. "exact" raises `NotExactError` instead. `Queries` never reads it.""",
    "background": """\
background : DataFrame, array, "zero", "mean", "minimum" or "blur", default=None
    The baseline that attributions are measured from: one or more rows, or a name ("blur" is for
    images). By default 100 rows drawn from the reference data.""",
    "output": """\
output : class label or int, default=None
    The class to study, by its label, or by position where the model has no labels. By default
    the second of two classes, or, of more, the one predicted for the unchanged row. Where the
    model returns a table, the name of a column.""",
    "scale": """\
scale : "probability", "raw", "points" or "decision", default=None
    Whether to study the probability, the margin or logit, a scorecard's points, or the decision: 1
    where the model's own `predict` gives the class, and 0 elsewhere. By default the probability,
    if the model gives one, and for a `Policy` the decision.""",
    "schema": """\
schema : Schema, path or DataFrame, default=None
    Each feature's kind, bounds and levels, or reference data to infer them from, such as the
    training set. By default they are inferred from the rows, with a warning below 100 rows.""",
    "by": """\
by : column name, list of names, or labels, default=None
    Groups of rows: one or several columns of X, which the model need not take, or for each row a
    label or a line of labels. Numbers with more than 12 values are cut into five ranges.""",
    "reference": """\
reference : label or tuple of labels, default=None
    The group that the approval rates of the others are divided by. By default the largest.""",
    "rng": """\
rng : int or numpy.random.Generator, default=None
    The source of all random draws. None is the seed 0, so runs repeat.""",
    "n_jobs": """\
n_jobs : int, default=None
    The number of cores. None and -1 mean all of them.""",
    "progress": """\
progress : bool, default=False
    Whether to show progress on standard error.""",
}


def shared_parameters(function: F) -> F:
    """Replace each docstring line such as `{model, X}` by the descriptions of those parameters."""

    def described(line: re.Match[str]) -> str:
        return "\n".join(_SHARED[name] for name in line[1].split(", "))

    if function.__doc__:  # `python -OO` strips it.
        text = inspect.cleandoc(function.__doc__)
        function.__doc__ = re.sub(r"^\{([\w, ]+)\}$", described, text, flags=re.MULTILINE)
    return function
