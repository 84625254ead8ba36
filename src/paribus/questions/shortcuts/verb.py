"""`shortcuts`: which places, or words, does each class rest on?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.core.aliases import Level, ModelLike, TableLike
from paribus.core.arrays import Name, Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import Argument, InputError, count, listing
from paribus.core.isolation import isolated
from paribus.data.rows import Rows, as_rows
from paribus.data.texts import TextRows, are_strings, text_columns
from paribus.data.words import words_in
from paribus.ir.adapter import Adapter, Model
from paribus.ir.decisions import DECISION
from paribus.ir.output import predict_scores
from paribus.models.declared import declare
from paribus.models.registry import adapt
from paribus.models.text import TextAdapter
from paribus.questions.shortcuts.boxes import BoxTrials
from paribus.questions.shortcuts.measuring import measured
from paribus.questions.shortcuts.result import Shortcuts
from paribus.questions.shortcuts.trials import Trials, classes_in, halves_of
from paribus.questions.shortcuts.words import WordTrials
from paribus.study.opening import open_study
from paribus.study.study import Study
from paribus.study.texts import takes_ids, texts_for

_FEWEST_PASSES = 50
"""The windows alone take up to 27, where each class has only two inputs."""
_SEARCH_SHARE, _MEASURING_SHARE = 0.7, 0.2
"""Of the queries. The rest is for the inputs as they are, and for asking some of them twice."""
_FEW_MEMBERS = 20
_LEVEL_WORDS = 2
"""A column with no more words than this in any cell is taken for a category."""


@isolated
@shared_parameters
def shortcuts(
    model: ModelLike,
    X: TableLike,
    *,
    column: Name | None = None,
    output: Level | None = None,
    passes: int = 200,
    rng: Seed = None,
    progress: bool = False,
) -> Shortcuts:
    """Find the places in images, or the words in texts, that each class rests on.

    A place is taken out of the class's inputs, and pasted into the others. Taking out also finds
    the object itself. Only a mark that the model relies on wins other inputs over. It needs no
    labels and no gradients: an input's class is the one that the model gives it.

    Parameters
    ----------
    {model}
    X : array, tensor, Sequences, list of str or DataFrame
        Images, sequences or texts, like those that the model was trained on. A mark can only be
        found if some of them bear it. About 40 for each class are enough.
    column : str or int, default=None
        The column whose words are tried, if X has several columns of texts.
    output : class label, default=None
        The one class to search. By default all.
    passes : int, default=200
        The most queries, as a multiple of the number of inputs. At least 50.
    {rng, progress}

    Returns
    -------
    Shortcuts
        One line for each class and each of its best places, strongest first: `label`, `place`, the
        shares `lost` and `gained` with their intervals, and a `verdict`.

    Raises
    ------
    InputError
        If X is a table without texts, the model is no classifier, or it gives all inputs one class.

    Examples
    --------
    >>> import numpy as np, paribus
    >>> images = np.random.default_rng(0).random((200, 16, 16)) / 2
    >>> images[::4, :2, :2] = 1
    >>> def model(X):
    ...     return X[:, :2, :2].mean(axis=(1, 2)) > 0.9
    >>> found = paribus.shortcuts(paribus.Model(model, "probabilities"), images)
    >>> found.to_frame().query("label == 1")[["place", "lost", "gained", "verdict"]].head(1)
                       place  lost  gained  verdict
    0  rows 0-1, columns 0-1   1.0     1.0  suspect
    """
    question, adapter = ShortcutsQuestion(column, output, passes), adapt(model)
    rows = _inputs(adapter, X, column)
    decider = _classifier(adapter, rows)
    return question(
        open_study(decider, rows, None, DECISION, None, rng, None, progress, needs_schema=False)
    )


def _inputs(model: Adapter, X: TableLike, column: Name | None) -> Rows:
    if column is None and not are_strings(X) and not (rows := as_rows(X)).kind.has_columns:
        return rows
    if not are_strings(X) and not text_columns(as_rows(X)):
        raise InputError(
            "X is a table of numbers, and shortcuts takes images, sequences or texts. Give images "
            "as (rows, height, width), with or without channels. For a table, use probe."
        )
    if column is None and not are_strings(X) and _is_tabular(model, as_rows(X)):
        raise InputError(
            "X is a table of numbers and categories, and shortcuts takes images, sequences or "
            "texts. For a table, use probe. If one of its columns holds texts, name it with ",
            Argument("column"),
            ".",
        )
    return texts_for(model, X, (), column)


def _is_tabular(model: Adapter, rows: Rows) -> bool:
    """Whether it has numbers, and no one column that is plainly of texts for this model."""
    strings = text_columns(rows)
    if len(strings) == len(rows.names) or model.has_tokenizer or len(model.names or ()) == 1:
        return False
    if len(strings) > 1:
        return len(set(strings) & set(model.names or strings)) != 1
    cells = rows.column(rows.names.index(strings[0])).dropna().unique()
    return all(len(words_in(str(cell))) <= _LEVEL_WORDS for cell in cells)


def _classifier(model: Adapter, rows: Rows) -> Adapter:
    """Of several numbers for each input, the highest is the class, be they logits or not."""
    if (met := model.meeting(rows, None, None)).is_classifier:
        return met
    asked = TextAdapter(met, rows.layout) if isinstance(rows, TextRows) else met
    if (
        takes_ids(model)
        or predict_scores(asked, rows.take(np.zeros(2, int)), model.scales[0]).shape[1] > 1
    ):
        return declare(met, Model(model.obj, "logits", model.classes))
    if (model := model.meeting(rows, DECISION, None)).is_classifier:
        return model
    raise InputError(
        f"{model.description} returns one number, and no class. Say what that is, with "
        'paribus.Model(model, returns="logits" or "probabilities"), or return labels.'
    )


@dataclass(frozen=True)
class ShortcutsQuestion:
    """The question, apart from the inputs that it is put to."""

    column: Name | None = None
    output: Level | None = None
    passes: int = 200

    def __post_init__(self) -> None:
        count("passes", self.passes, least=_FEWEST_PASSES)

    def __call__(self, study: Study) -> Shortcuts:
        rows, classes = study.table.rows, classes_in(study.scores)
        labels, notes = _searched(study, self.output)
        rng = np.random.default_rng(study.seed)
        picking, measuring = halves_of(classes, rng)
        trials: Trials[Any]
        if isinstance(rows, TextRows):
            column = rows.layout.text_column(self.column)
            trials = WordTrials(study, picking, rng, column)
            about: dict[str, Any] = {"column": column if rows.layout.is_several else None}
        else:
            trials = BoxTrials(study, picking, rng)
            about = {"shape": list(study.table.shape), "channels": list(rows.kind.channels)}
        budget = self.passes * len(rows)
        picked = trials.picked(labels, int(_SEARCH_SHARE * budget))
        if not picked:
            raise InputError("The texts hold no words. Give texts that are not blank.")
        tables = measured(trials, picked, measuring, int(_MEASURING_SHARE * budget))
        provenance = study.provenance(notes, passes=self.passes, queries=trials.asked, **about)
        return Shortcuts(tables, provenance | {"output": "predicted class"})


def _searched(study: Study, output: Level | None) -> tuple[list[int], list[str]]:
    """The classes that have an input for each half, and notes on those that have few."""
    names, sizes = study.output.classes, np.count_nonzero(study.scores, axis=0)
    labels = np.flatnonzero((sizes >= 2) & (len(study.table) - sizes >= 2)).tolist()
    wanted = range(len(names)) if output is None else [study.output_on(DECISION, output).column]
    labels = [at for at in labels if at in wanted]
    if not labels:
        given = (f"class {names[at]!r} to {sizes[at]:,}" for at in sizes.nonzero()[0])
        raise InputError(
            "A place is pasted from the inputs of one class into those of others, but the model "
            f"gives {listing(given, 6, str)} of the inputs. Pass several of each class to "
            "search, and of others."
        )
    notes = []
    if left := [name for at, name in enumerate(names) if at in wanted and at not in labels]:
        notes.append(f"Not searched, since under two inputs get them: {listing(left, 6)}.")
    if few := [names[at] for at in labels if sizes[at] < _FEW_MEMBERS]:
        notes.append(
            f"Under {_FEW_MEMBERS} inputs get {listing(few, 6)}, so a mark of those classes may be "
            "missed. Pass more."
        )
    return labels, notes
