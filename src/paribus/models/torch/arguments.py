"""A module with several arguments, as one that takes a table's columns in one matrix."""

import inspect
import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import InputError, ModelError, NotExactError, first_line, listing, unknown
from paribus.data.rows import as_rows
from paribus.ir.adapter import Inputs
from paribus.ir.parsed import Dependence, ModelInput, ParsedModel, plain_inputs
from paribus.ir.torch_view import TorchView
from paribus.models.torch.adapter import TorchAdapter
from paribus.models.torch.answers import Scores, tensor_of
from paribus.models.torch.lookups import Lookups
from paribus.models.torch.standin import Mode, StandIn, storage, tensors_in
from paribus.models.torch.tracing import trace

Places = Mapping[str, int | list[int]]
_MOST_TRIALS = 64


class Arguments(torch.nn.Module):  # type: ignore[misc]
    """`places` has each argument's columns. The arguments `whole` are passed as integers."""

    def __init__(self, module: torch.nn.Module, places: Places, whole: tuple[str, ...]) -> None:
        super().__init__()
        self.module, self.places, self.whole, self.training = module, places, whole, False

    def split(self, rows: torch.Tensor, codes: torch.Tensor) -> dict[str, torch.Tensor]:
        return {
            name: codes[:, at].long() if name in self.whole else rows[:, at].clone()
            for name, at in self.places.items()
        }

    def call(self, given: dict[str, torch.Tensor]) -> Any:
        if _is_keras(self.module):
            return self.module(_for_keras(self.module, given))
        names = _parameters(self.module)
        if set(names[: len(given)]) == set(given):  # An exported module takes them only so.
            return self.module(*(given[name] for name in names[: len(given)]))
        return self.module(**given)

    def forward(self, rows: torch.Tensor) -> Any:
        return self.call(self.split(rows, rows))


class Opened(torch.nn.Module):  # type: ignore[misc]
    """Takes the columns, followed by what the embeddings give. Any valid `codes` will do."""

    def __init__(self, arguments: Arguments, key: Name | None, codes: torch.Tensor) -> None:
        super().__init__()
        self.arguments, self.key, self.codes, self.training = arguments, key, codes, False

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        given = self.arguments.split(rows, self.codes.expand(rows.shape[0], -1))
        supplied = rows[:, self.codes.shape[1] :]
        with Lookups([given[name] for name in self.arguments.whole], supplied):
            answer = self.arguments.call(given)
        return tensor_of(answer, self.key).reshape(rows.shape[0], -1)


class ArgumentsAdapter(TorchAdapter):
    """`codes` are the columns that the module takes as whole numbers, to look something up by."""

    def __init__(self, obj: torch.nn.Module, inputs: Inputs, key: Name | None) -> None:
        places, self.names = _places(inputs)
        _require_parameters(obj, list(places))
        super().__init__(obj, key, StandIn(Arguments(obj, places, ())))
        self.width = len(self.names) if self.names else None
        self.needed = 1 + max(np.max(at) for at in places.values())
        self.codes = self._find_codes()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "obj": self.arguments.module}

    @property
    def arguments(self) -> Arguments:
        arguments: Arguments = self.stand_in.module
        return arguments

    def _find_codes(self) -> list[int]:
        """By trial on zeros: the fewest arguments that must be integers, and what it casts."""
        arguments, errors = self.arguments, []
        zeros = super().tensor(np.zeros((self.fixed_batch or 2, self.needed), np.float32))
        names = list(arguments.places)
        subsets = (itertools.combinations(names, size) for size in range(len(names) + 1))
        for whole in [*itertools.islice(itertools.chain(*subsets), _MOST_TRIALS), None]:
            arguments.whole = self._alone(names, zeros) if whole is None else whole
            given = arguments.split(zeros, zeros)
            try:
                with torch.no_grad(), self.stand_in.watching(), _Casts(given) as casts:
                    arguments.call(given)
            except MemoryError:
                raise
            except Exception as error:
                errors.append(error)
                continue
            cast = {n: np.ravel(at)[sorted(casts.found[n])] for n, at in arguments.places.items()}
            own = {name: np.ravel(at) for name, at in arguments.places.items()}
            cast |= {name: own[name] for name in arguments.whole}
            arguments.whole = tuple(name for name in names if len(cast[name]) == len(own[name]))
            return sorted({int(at) for each in cast.values() for at in each})
        raise ModelError(
            f"{self.description} failed on the arguments that inputs describes "
            f"({listing(dict.fromkeys(map(first_line, errors)), 2, str)}). Give each argument a "
            "list of its columns, in their training order, or one column for a vector."
        ) from errors[0]

    def _alone(self, names: list[str], zeros: torch.Tensor) -> tuple[str, ...]:
        """Of too many arguments to try all sets of: those that reach an embedding as they are."""
        self.arguments.whole = ()
        given = self.arguments.split(zeros, zeros)
        with torch.no_grad(), self.stand_in.watching(), _Casts(given, mends=True) as casts:
            try:
                self.arguments.call(given)
            except (RuntimeError, IndexError, TypeError, ValueError):
                return ()
        return tuple(name for name in names if casts.found[name])

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        return dict.fromkeys(self.codes, ())

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(range(len(self.names or ()))) - set(self.codes)

    def tensor(self, rows: TableLike) -> Any:
        if isinstance(rows, torch.Tensor):
            rows = rows if rows.is_floating_point() else rows.double()
        else:
            given = as_rows(rows)
            columns = (given.column(at).rename(name) for at, name in enumerate(given.names))
            rows = np.column_stack(list(map(_numbers, columns)))
        if rows.shape[1] < self.needed:
            raise InputError(f"inputs names column {self.needed - 1}, and X has {rows.shape[1]}.")
        matrix = super().tensor(rows)
        if (wrong := (matrix[:, self.codes] % 1 != 0).any(dim=0)).any():
            at = self.codes[int(wrong.int().argmax())]
            raise ModelError(
                f"The module looks up {self.names[at] if self.names else at!r} by whole numbers, "
                "but it holds a fraction or a missing value. Give those a code of their own."
            )
        return matrix

    def _encoded(self, rows: TableLike, blind: bool = False) -> Any:
        """The columns, with 0 for the codes, and then what the embeddings give for those."""
        matrix, arguments = self.tensor(rows), self.arguments
        given = arguments.split(matrix * torch.nan if blind else matrix, matrix)
        with torch.no_grad(), Lookups([given[name] for name in arguments.whole]) as lookups:
            arguments.call(given)
        if lookups.fault:
            raise NotExactError(lookups.fault)
        matrix = matrix.clone()
        for name in arguments.whole:
            matrix[:, arguments.places[name]] = 0
        return torch.cat([matrix, *(each.to(matrix) for each in lookups.found)], 1)

    def _opened(self, rows: TableLike) -> Any:
        """`Opened`, for any copy of the module. What its embeddings give depends on codes alone."""
        if self.arguments.whole and (self.fixed_batch or _is_scripted(self.obj)):
            raise NotExactError("embeddings are not followed in a scripted or fixed-size module")
        two = as_rows(rows).take(np.zeros(2, np.int64)).native
        try:
            blind = self._encoded(two, blind=True)[:, two.shape[1] :]
        except (RuntimeError, ValueError, AssertionError) as error:
            raise NotExactError(f"the module failed ({first_line(error)})") from error
        if blind.isnan().any():
            raise NotExactError("the module mixes its codes with its numbers before a lookup")
        places, whole, codes = self.arguments.places, self.arguments.whole, self.tensor(two)[:1]
        return lambda module: Opened(Arguments(module, places, whole), self.key, codes)

    def read(self, rows: TableLike) -> ParsedModel:
        if not self.arguments.whole:
            return replace(super().read(rows), encode=self._array)
        opened, width = self._opened(rows)(self.arguments.module), rows.shape[1]
        self._require_stateless(self.tensor(rows))
        example = self._encoded(rows)[:1].expand(self.traced_batch, -1).contiguous()
        network, link = trace(opened, example, self.epsilon, False)
        looked_up = ModelInput(frozenset(self.codes), Dependence.UNKNOWN, reason="it is a code")
        inputs = plain_inputs(range(width), self.codes) + [looked_up] * (example.shape[1] - width)
        return ParsedModel(network, {"value": link}, self._array, inputs)

    def _array(self, rows: TableLike) -> Array:
        matrix = self._encoded(rows) if self.arguments.whole else self.tensor(rows)
        return dense(matrix.double().cpu())

    def torch_view(self, rows: TableLike) -> TorchView:
        try:
            return TorchView(self.obj, self._opened(rows), self._encoded, is_encoded=True)
        except NotExactError:
            around = partial(_scores, self.arguments.places, self.arguments.whole, self.key)
            return TorchView(self.obj, around, self.tensor, is_encoded=True)

    def serialised(self) -> bytes:
        return super().serialised() + repr((self.names, self.arguments.places)).encode()


def _scores(places: Places, whole: tuple[str, ...], key: Name | None, module: Any) -> Any:
    return Scores(Arguments(module, places, whole), key)


class _Casts(Mode):
    """`found` has the columns of each argument that are turned into integers as they are.

    If it `mends`, it does that itself for an embedding.
    """

    def __init__(self, given: dict[str, torch.Tensor], mends: bool = False) -> None:
        super().__init__()
        self.given, self.mends = given, mends
        self.found: dict[str, set[int]] = {name: set() for name in given}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.mends and op is torch.ops.aten.embedding.default:
            self._note(args[1])
            args = (args[0], args[1].long(), *args[2:])
        result = op(*args, **(kwargs or {}))
        if op is torch.ops.aten._to_copy.default and result.dtype in (torch.int32, torch.int64):
            self._note(args[0])
        return result

    def _note(self, view: torch.Tensor) -> None:
        for name, whole in self.given.items():
            if tensors_in(view) and storage(view) == storage(whole):
                columns = torch.arange(whole.numel()) % (whole.numel() // len(whole))
                seen = columns.as_strided(view.shape, view.stride(), view.storage_offset())
                self.found[name].update(seen.flatten().tolist())


def _places(inputs: Inputs) -> tuple[Places, tuple[Name, ...] | None]:
    """Columns that are all given by position keep their places. Names are put in order."""
    lists = {name: [at] if isinstance(at, str | int) else list(at) for name, at in inputs.items()}
    columns = tuple(dict.fromkeys(column for each in lists.values() for column in each))
    names = None if all(isinstance(each, int) for each in columns) else columns
    at = {name: [names.index(c) if names else int(c) for c in own] for name, own in lists.items()}
    return {n: own[0] if isinstance(inputs[n], str | int) else own for n, own in at.items()}, names


def _numbers(column: pd.Series) -> Array:
    """A category of words is passed as pandas numbers it."""
    if (
        isinstance(column.dtype, pd.CategoricalDtype)
        and column.dtype.categories.dtype.kind not in "iufb"
    ):
        return np.where(column.isna(), np.nan, column.cat.codes)
    try:
        return dense(column)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The module takes numbers, and {column.name!r} holds something else. Give it the "
            "codes that it was trained on, or a category dtype with its levels in their order."
        ) from error


def _parameters(module: torch.nn.Module) -> list[str]:
    if isinstance(module, torch.jit.ScriptModule):
        return [each.name for each in module.forward.schema.arguments[1:]]
    parameters = inspect.signature(module.forward).parameters.values()
    return [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]


def _require_parameters(module: torch.nn.Module, names: list[str]) -> None:
    known = _parameters(module)
    if not isinstance(module, torch.jit.ScriptModule):
        parameters = inspect.signature(module.forward).parameters.values()
        if any(each.kind == each.VAR_KEYWORD for each in parameters):
            return
        known = [each.name for each in parameters]
    for name in names:
        if name not in known:
            raise unknown("argument of forward:", name, known)


def _is_scripted(module: torch.nn.Module) -> bool:
    return any(isinstance(each, torch.jit.ScriptModule) for each in module.modules())


def _is_keras(module: torch.nn.Module) -> bool:
    return any(each.__module__.startswith("keras.") for each in type(module).__mro__)


def _for_keras(model: Any, given: dict[str, torch.Tensor]) -> Any:
    """A Keras model takes one argument, in the form in which it was built."""
    own = getattr(model, "input", None) if hasattr(model, "_inputs_struct") else None
    if isinstance(own, list | tuple):
        names = [each.name for each in own]
        return [given[name] for name in (names if set(names) == set(given) else given)]
    return given if isinstance(own, dict) or len(given) > 1 else next(iter(given.values()))
