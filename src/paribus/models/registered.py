"""The classes that users and packages have taught Paribus, each with its converter."""

from collections.abc import Callable
from importlib import metadata
from typing import Any, TypeVar

from paribus.core.errors import InputError, NotExactError, first_line, warn
from paribus.core.isolation import muted

_T = TypeVar("_T")
ENTRY_POINTS = "paribus.models"
_ANSWERING = ("predict", "predict_proba", "decision_function", "transform", "forward", "__call__")
_CONVERTERS: dict[type, Callable[[Any], object]] = {}
_are_packages_loaded = False


def register(cls: type[_T], convert: Callable[[_T], object]) -> None:
    """Teach Paribus a class of model or of transformer, so that it gets exact answers and proofs.

    Your own object is still the one that is asked. The equivalent is only read, and is tested
    against your object's answers. If they are seen to differ, nothing rests on it.

    Parameters
    ----------
    cls : type
        The class. Its subclasses count too, unless they redefine how it predicts or transforms.
    convert : callable
        From a fitted object to one with the same answers, made of what Paribus reads: a model, or
        for a transformer a step of a pipeline. It may return None for an object that has no
        equivalent. A later call for the same class replaces it.

    Notes
    -----
    A package can register its classes through the entry-point group ``paribus.models``. Name a
    module that calls this function, or a function without arguments that does.

    Examples
    --------
    >>> import numpy as np, paribus
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> class Priced:
    ...     def __init__(self, tree):
    ...         self.tree = tree
    ...     def predict(self, X):
    ...         return self.tree.predict(X)
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> model = Priced(DecisionTreeRegressor(max_depth=3).fit(X, X[:, 0] ** 2))
    >>> paribus.register(Priced, lambda priced: priced.tree)
    >>> paribus.probe(model, X).summary()["guarantee"].tolist()
    ['exact']
    """
    if not isinstance(cls, type):
        raise InputError(f"cls is a {type(cls).__name__}, and no class. Pass type(model).")
    if not callable(convert):
        raise InputError(
            f"convert is a {type(convert).__name__}. Pass a function that takes a {cls.__name__} "
            "and returns its equivalent."
        )
    _load_packages()  # First, so that the user's word replaces theirs.
    _CONVERTERS[cls] = convert


def _load_packages() -> None:
    global _are_packages_loaded
    if _are_packages_loaded:
        return
    _are_packages_loaded = True  # Already, since they call `register` themselves.
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            if callable(loaded := entry.load()):
                loaded()
        except Exception as error:  # One broken package must not stop the study of other models.
            warn(
                f"The entry point {entry.value} of {ENTRY_POINTS} fails ({first_line(error)}), so "
                "its models may be sampled. Update or remove its package."
            )


def converter_of(obj: object) -> Callable[[Any], object] | None:
    _load_packages()
    kind = type(obj)
    if (base := next((each for each in kind.__mro__ if each in _CONVERTERS), None)) is None:
        return None
    defined = (name for name in _ANSWERING if any(name in vars(each) for each in base.__mro__))
    own = kind.__mro__[: kind.__mro__.index(base)]
    is_redefined = any(name in vars(each) for name in defined for each in own)
    return None if is_redefined else _CONVERTERS[base]


def equivalent_of(obj: object, convert: Callable[[Any], object]) -> object:
    """`NotExactError` says why there is none."""
    name = type(obj).__name__
    try:
        with muted():
            made = convert(obj)
    except NotExactError:
        raise
    except Exception as error:  # The user's function may raise anything.
        raise NotExactError(f"the converter for {name} fails ({first_line(error)})") from error
    if made is None or converter_of(made) is convert:
        raise NotExactError(f"the converter for {name} gives no equivalent of another class")
    return made
