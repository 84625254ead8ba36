"""A user's own `method(predict, X, background)`."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from paribus.attribution import differentiation
from paribus.attribution.job import ExplanationJob, MethodOutput
from paribus.core.aliases import (
    TableLike,
)
from paribus.core.arrays import Array, dense
from paribus.core.errors import InputError, ParibusError, first_line
from paribus.core.seeding import seeded
from paribus.data import paths
from paribus.data.rows import as_rows

CustomMethod: TypeAlias = Callable[
    [Callable[[TableLike], TableLike], TableLike, TableLike], TableLike
]
_FORM = "A method is a function method(predict, X, background) that returns one number per cell."


def name_of(method: object) -> str:
    return str(getattr(method, "__name__", type(method).__name__))


def require_signature(method: CustomMethod) -> None:
    try:
        signature = inspect.signature(method)
    except (TypeError, ValueError):  # Some compiled functions have none to read.
        return
    try:
        signature.bind("predict", "X", "background")
    except TypeError as error:
        raise InputError(f"{name_of(method)} takes other arguments ({error}). {_FORM}") from None


def run(method: CustomMethod, job: ExplanationJob) -> MethodOutput:
    """`predict` keeps the gradient of a tensor."""

    def predict(rows: TableLike) -> TableLike:
        if hasattr(rows, "requires_grad"):
            return differentiation.torch_function(job, encoded=False)(rows)
        return job.ask(as_rows(rows))

    if job.background.values is None:
        raise InputError(
            "A method of your own needs background rows. Give those instead of 'blur'."
        )
    tables = job.table.rows, job.study.table.decode(job.background.values)
    X, background = (copy.deepcopy(each.native) for each in tables)
    with seeded(int(job.rng(0).integers(2**32))), gradients_kept(job), failing_as(name_of(method)):
        result = method(predict, X, background)
    return MethodOutput(cells(result, job, name_of(method)))


@contextlib.contextmanager
def failing_as(name: str, remedy: str = _FORM) -> Iterator[None]:
    try:
        yield
    except (ParibusError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{name} failed ({first_line(error)}). {remedy}") from error


@contextlib.contextmanager
def gradients_kept(job: ExplanationJob) -> Iterator[None]:
    """A method that calls `backward()` would add to the gradients of the model's parameters."""
    is_torch = differentiation.is_torch(job.study)
    kept = [(each, each.grad) for each in (job.study.adapter.obj.parameters() if is_torch else ())]
    try:
        for parameter, _ in kept:
            parameter.grad = None
        yield
    finally:
        for parameter, gradient in kept:
            parameter.grad = gradient


def cells(result: TableLike, job: ExplanationJob, name: str) -> Array:
    result = result.detach().cpu().double().numpy() if hasattr(result, "detach") else result
    try:
        values = dense(result.values if hasattr(result, "base_values") else result)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} returned a {type(result).__name__}. {_FORM}") from error
    if values.size != job.table.values.size and not job.table.columns:
        values = values if (maps := paths.enlarged(values, job.table.shape)) is None else maps
    if values.shape[:1] != (len(job.table),) or values.size != job.table.values.size:
        raise InputError(
            f"The method returned shape {values.shape} for rows of shape "
            f"{(len(job.table), *job.table.shape)}. It must return one number per cell."
        )
    return np.reshape(values, job.table.values.shape)
