"""What Paribus needs from a model, and how a user describes a module or a function."""

import hashlib
import math
import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple

from paribus.core.aliases import FilePath, Level, ModelLike, TableLike, TensorFunction
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import InputError, NotExactError, one_of
from paribus.core.fingerprint import Piece, fingerprint
from paribus.core.pickling import public
from paribus.data.columns import plain
from paribus.data.conditions import Condition
from paribus.data.prompts import Prompt
from paribus.data.rows import Rows
from paribus.ir.parsed import ParsedModel
from paribus.ir.tokens import Tokens
from paribus.ir.torch_view import TorchView

FLOAT32_EPSILON = 2.0**-23
FLOAT64_EPSILON = 2.0**-52
MADE_UP_LEVEL = "a level that no model knows"
REGISTER = "paribus.register can give it an equivalent that is read"
EVERY_CLASS = slice(None)
Inputs = Mapping[str, Name | Sequence[Name]]


@public
@dataclass(frozen=True)
class Model:
    """Says what a module or a function takes and returns, which Paribus does not guess.

    It is needed for several columns, for a change of scale, and for several arguments.

    Parameters
    ----------
    obj : model
        A torch module, an ONNX model, a language model, or a function from rows to numbers or
        labels.
    returns : {"value", "logits", "probabilities"}, default="value"
        What its numbers are. One column of logits or probabilities belongs to the second of two
        classes.
    classes : sequence, optional
        A label for each class.
    inputs : dict, optional
        For each argument of a torch module's `forward`, or each input of a Keras model, its columns
        of X: a list of names or positions for a matrix, or one for a vector. Columns that reach an
        embedding are passed as integers, and studied as categories.
    key : str or int, optional
        The entry to study, where a torch module returns a dict or a tuple. By default "logits".
    tokenizer : tokenizer, optional
        A Hugging Face tokenizer, which makes it a model of texts. For a language model, `classes`
        are the answers that it chooses from, as in `[" No", " Yes"]`.
    prompt : str, optional
        The text that the model, or a function of strings, is given for each row. The columns of X
        fill its fields, as in "Should we hire {name}? {note}".
    cache : str or path, optional
        A file in which the answers of a function of strings are kept, so that no text is sent to
        it twice. Give each function a file of its own.

    Examples
    --------
    >>> import numpy as np, paribus
    >>> X = np.linspace(-1, 1, 100)[:, None]
    >>> model = paribus.Model(lambda X: 2 * X[:, 0], returns="logits", classes=["good", "bad"])
    >>> paribus.probe(model, X).output
    "probability of class 'bad'"
    """

    obj: ModelLike
    returns: Literal["value", "logits", "probabilities"] = "value"
    classes: Sequence[Level] | None = None
    _: KW_ONLY
    inputs: Inputs | None = None
    key: Name | None = None
    tokenizer: object = None
    prompt: str | None = None
    cache: FilePath | None = None

    def __post_init__(self) -> None:
        if self.inputs is not None:
            object.__setattr__(self, "inputs", _columns_by_argument(self.inputs))
        if self.inputs is not None and self.tokenizer is not None:
            raise InputError("A tokenizer makes a model's arguments itself. Leave inputs out.")
        if self.prompt is not None:
            Prompt(self.prompt)
        one_of("returns:", self.returns, ("logits", "probabilities", "value"))
        if self.classes is not None:
            object.__setattr__(self, "classes", tuple(self.classes))
            if len(set(self.classes)) < len(self.classes):
                raise InputError("classes holds a label twice. Give each column its own label.")


def _columns_by_argument(inputs: object) -> Inputs:
    remedy = 'Give the columns of each argument, as in {"numbers": ["age"], "codes": ["home"]}.'
    if not isinstance(inputs, Mapping) or not inputs:
        raise InputError(f"inputs is {inputs!r}. {remedy}")
    made = {}
    for name, given in inputs.items():
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        columns = list(map(plain, given if is_list else [given]))
        known = all(isinstance(c, str) or (isinstance(c, int) and c >= 0) for c in columns)
        if not (isinstance(name, str) and columns and known):
            raise InputError(f"inputs has {given!r} for {name!r}. {remedy}")
        made[name] = tuple(columns) if is_list else columns[0]
    return made


class Clause(NamedTuple):
    """A knock-out's or a segment's condition. It does the same where its `role` is the same."""

    condition: Condition
    role: object


class Standing(NamedTuple):
    """For each row of a policy: whether a higher score helps (1) or a lower one (-1), and whether
    the score `suffices` already, whatever the knock-outs say."""

    way: Array
    suffices: Array


@dataclass(frozen=True)
class Threshold:
    """The model predicts a class where the score of `column` is at least `value`, or if not
    `above`, where it is less."""

    scale: str
    column: int
    value: float
    above: bool = True

    @classmethod
    def exceeded(cls, scale: str, column: int, value: float) -> "Threshold":
        """For a library that tests `score > value`."""
        return cls(scale, column, math.nextafter(value, math.inf))

    def for_class(self, column: int) -> "Threshold":
        """Of two classes, the other one is predicted wherever this one is not."""
        return replace(self, above=column == self.column)


class Adapter(ABC):
    """One model, as the rest of Paribus sees it.

    `scales` lists those that it answers on, the default first: "probability" and "raw" for a
    classifier, "value" and "raw" otherwise. Any classifier also has the scale "decision", which is
    listed only where `scores` and `read` give it. `names` and `width` describe its columns where it
    knows them, and `epsilon` is the precision of its arithmetic. Columns are told by position.
    """

    scales: tuple[str, ...] = ("value", "raw")
    is_classifier = False
    classes: tuple[Level, ...] | None = None
    names: tuple[Name, ...] | None = None
    width: int | None = None
    epsilon = FLOAT64_EPSILON
    missing_value: float | None = None
    """A number, such as -999, that the model takes for a missing value just as it takes NaN."""
    answer_names: tuple[Name, ...] | None = None
    """The columns of numbers in its answer, once it has answered with a table."""
    cautions: tuple[str, ...] = ()
    """What a user should be warned of about this kind of model."""
    notes: tuple[str, ...] = ()
    """What every result says of how this model is asked."""
    is_numbered = False
    """Whether a class may be named by its position as well as by its label."""
    is_steady = False
    """Whether a row is known to get one answer in any batch, so that it need not be asked twice."""
    declared: Model | None = None
    """The user's description, if that says how the model is called."""

    scorer: "Adapter | None" = None
    """For a policy, the model whose scores it decides by, on the policy's own columns."""
    scored: Level = None
    """The class of the `scorer` that is meant where none is named."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj

    @abstractmethod
    def scores(self, rows: TableLike, scale: str) -> TableLike:
        """The model's own answer. A binary classifier may give its second class's column alone."""

    @property
    def base_margin(self) -> Array | None:
        """The raw score that every row starts from, if an offset takes its place as in XGBoost."""
        return None

    def scores_from(self, rows: TableLike, scale: str, margin: Array) -> TableLike:
        """For a model with a `base_margin`: its answer when each row starts from its `margin`."""
        raise NotImplementedError

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        """The numbers in each column that the model was told are codes, and not amounts."""
        return {}

    def read(self, rows: TableLike) -> ParsedModel:
        """The model's structure, for rows of the same type as these."""
        raise NotExactError(
            f"{self.description} is not a kind of model that Paribus can read ({REGISTER})"
        )

    def threshold(self, column: int) -> Threshold | None:
        """When the model predicts this class, if that is not simply when it scores highest.

        `NotExactError` says that it has another rule, which only `predicts` can tell.
        """
        return None

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        """For which rows the model's own `predict` gives this class, if it gives classes. For
        `EVERY_CLASS`, there is a column for each."""
        return None

    def knock_outs(self, rows: TableLike) -> dict[str, Array]:
        """For each rule that declines a row whatever its score, by name, where it fires."""
        return {}

    @property
    def knock_out_columns(self) -> dict[str, tuple[Name, ...]]:
        """Those that each of the `knock_outs` tests, as its condition names them."""
        return {}

    @property
    def clauses(self) -> list[Clause]:
        """The knock-outs and segments of a policy, and of the policies inside it."""
        return []

    @property
    def terms(self) -> list[str]:
        """A sentence for each cut-off, knock-out and segment of a policy."""
        return []

    def standing(self, rows: TableLike) -> Standing:
        """Only a model that has a `scorer` is asked."""
        raise NotImplementedError

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> "Adapter":
        """The adapter for these rows, where they settle which columns or classes the model has."""
        return self

    def differentiable(self, scale: str) -> TensorFunction | None:
        """The scores as a function from tensor to tensor, if the model is made of those."""
        return None

    def torch_view(self, rows: TableLike) -> TorchView | None:
        """The model's own layers, if it is a torch module, for rows of the same type as these."""
        return None

    @property
    def tokens(self) -> Tokens | None:
        """The tokenizer of a model of texts, if it has one of its own."""
        return None

    @property
    def has_tokenizer(self) -> bool:
        """A language model has one too, though it offers no `tokens`."""
        return self.tokens is not None

    @property
    def takes_token_ids(self) -> bool:
        """Whether it was seen to look up all of a row's numbers in one table of embeddings."""
        return False

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        """What shap's TreeExplainer takes, and for each of its columns the user's column."""
        return self.obj, dense(rows), list(range(rows.shape[1]))

    def verify(self) -> None:
        """Refuse a damaged model before its own library runs it, which could end the process."""
        return

    def training_levels_in(self, rows: TableLike) -> Mapping[int, tuple[Level, ...]]:
        """Of the columns that a wrapper must pass on as pandas' categories, as boosters need."""
        return {}

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        """The levels that each categorical column had in training; () where it does not say.

        `named` tells whether the rows come as a frame: some libraries take an array of codes.
        """
        return {}

    def with_levels_placed(self, rows: TableLike) -> "Adapter":
        """The same model, whose `levels` also have those that only rows tell the columns of."""
        return self

    def takes_codes(self, column: int, levels: Sequence[Level], is_ordered: bool) -> bool:
        """Whether it is an export that takes these levels of its source by their positions.
        `is_ordered` tells that the source takes those as amounts."""
        return False

    @property
    def hashed(self) -> Mapping[int, float]:
        """The categories that it uses, and takes any text for, with their shares of importance."""
        return {}

    @property
    def numeric(self) -> frozenset[int]:
        """The columns that the model is known to take as numbers."""
        return frozenset()

    @property
    def monotone(self) -> Mapping[int, int]:
        """The constraints that the model declares on its raw score: 1 or -1. Never trusted."""
        return {}

    def constrained(self, signs: Mapping[int, int]) -> str:
        """The setting with which its library trains under these `monotone` constraints, if any."""
        return ""

    def _each_sign(self, signs: Mapping[int, int]) -> list[int]:
        return [signs.get(at, 0) for at in range(self.width or 0)]

    @property
    def description(self) -> str:
        return str(getattr(self.obj, "__name__", type(self.obj).__name__))

    def digest(self) -> str | None:
        """A hash of the model, or None for an object that can't be serialised."""
        hashed = hashlib.sha256()
        try:
            for piece in self.pieces():
                hashed.update(piece)
        except (pickle.PicklingError, RecursionError):
            return None
        return hashed.hexdigest()

    def pieces(self) -> Iterator[Piece]:
        """The bytes of `serialised`. A large model gives them bit by bit, without a copy."""
        yield self.serialised()

    def serialised(self) -> bytes:
        return fingerprint(self.obj)
