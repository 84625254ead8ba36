"""What an audit of texts scores: attributions, summed over the tokens that each edit touches."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from paribus.attribution.methods import captum_classes, custom
from paribus.attribution.texts.methods import Lime, OnEmbeddings, Shap, TextMethod
from paribus.attribution.texts.shares import Shares, given_shares
from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError, unknown
from paribus.core.seeding import seeded
from paribus.data import edits
from paribus.data.texts import TextRows
from paribus.engines.lines.queries import Queries
from paribus.questions.audit.scores import MethodRunner, MethodScores
from paribus.report.progress import track
from paribus.study.study import Study

_NAMES = ("shap", "ig", "gradient", "lime")
_NO_PHRASE = (
    "{} is not scored on an Insert, since it explains the texts without the phrase. Pass the "
    "method as a function for that."
)
Explained = dict[tuple[int, str], Shares]
"""By row, and by the text that was explained."""


class TextRunner(MethodRunner):
    def _fitting(self) -> list[MethodScores]:
        return self._those_that_run(dict.fromkeys(_NAMES, ""))

    def _method(self, method: Any) -> MethodScores:
        if isinstance(method, Queries):
            return self.queries(method)
        if captum_classes.is_captum(method):
            self.notes.append(f"{captum_classes.name_of(method)} explains the module's own answer.")
            return self._run(
                captum_classes.name_of(method), OnEmbeddings(self.study, method=method)
            )
        if callable(method):
            return self._own(method)
        if method not in _NAMES:
            raise unknown("method for texts:", method, _NAMES)
        on_words = {"shap": Shap, "lime": Lime}.get(method)
        chosen = on_words(self.study) if on_words else OnEmbeddings.named(method, self.study)
        return self._run(method, chosen)

    def two_queries(self) -> MethodScores:
        """The model has answered about these texts already, so they take no time to speak of."""
        return dataclasses.replace(super().two_queries(), seconds=np.nan)

    def _touched(self, row: int, at: int) -> list[tuple[str, list[edits.Span]]]:
        rows, near = self.study.table.rows, self.solver.neighbourhoods
        assert isinstance(rows, TextRows)
        edit, text = rows.edits[near.axes[at].column], rows.texts[row]
        return edits.touched(edit, text) if edits.touches(edit, text) else []

    def _wanted(self, rows: Array) -> list[tuple[int, str]]:
        axes = range(len(self.solver.neighbourhoods.axes))
        pairs = ((row, text) for row in rows for at in axes for text, _ in self._touched(row, at))
        return list(dict.fromkeys(pairs))

    def _run(self, name: str, method: TextMethod) -> MethodScores:
        study, wanted, start = self.study, self._wanted(self.sample), time.perf_counter()
        found = {
            (row, text): method(
                text, int(study.columns[row]), np.random.default_rng([study.seed, row])
            )
            for row, text in track(wanted, len(wanted), name, study.progress)
        }
        self._note_sample(self.sample)
        return self._scores(
            name, self.sample, found, time.perf_counter() - start, method.evaluations
        )

    def _own(self, method: Callable[..., TableLike]) -> MethodScores:
        custom.require_signature(method)
        study, wanted, name = self.study, self._wanted(self.everything), custom.name_of(method)
        asker, found, start = TextMethod(study), Explained(), time.perf_counter()
        for column in np.unique(study.columns).tolist():
            own = [(row, text) for row, text in wanted if study.columns[row] == column]
            texts = [text for _, text in own]

            def predict(given: Sequence[str], column: int = column) -> Array:
                return asker.ask(list(map(str, given)), column)

            with seeded(study.seed % 2**32), custom.failing_as(name):
                given = method(predict, list(texts), None) if texts else []
            shares = given_shares(
                given, texts, np.full(len(own), column), study.adapter.tokens, name
            )
            found.update(zip(own, shares, strict=True))
        seconds = time.perf_counter() - start
        return self._scores(name, self.everything, found, seconds, asker.evaluations)

    def precomputed(self, name: str, given: Any) -> MethodScores:
        study, what = self.study, f"attributions[{name!r}]"
        rows = study.table.rows
        assert isinstance(rows, TextRows)
        shares = given_shares(given, rows.native, study.columns, study.adapter.tokens, what)
        if any(isinstance(edit, edits.Insert) for edit in rows.edits):
            self.notes.append(_NO_PHRASE.format(what))
        found = dict(zip(enumerate(rows.native), shares, strict=True))
        return self._scores(name, self.everything, found, np.nan, np.nan)

    def _scores(
        self, name: str, rows: Array, found: Explained, seconds: float, evaluations: float
    ) -> MethodScores:
        """Of an Insert's several phrases, the one with the largest attribution counts."""
        values = np.full((len(rows), len(self.solver.neighbourhoods.axes)), np.nan)
        for place, at in np.ndindex(values.shape):
            row = int(rows[place])
            sums = (
                found[row, text].over(spans)
                for text, spans in self._touched(row, at)
                if (row, text) in found
            )
            values[place, at] = max(sums, key=abs, default=np.nan)
        costs = {"seconds": seconds, "evaluations": evaluations / len(rows) or np.nan}
        return MethodScores(name, rows, values, values * np.nan, **costs)  # type: ignore[arg-type]


def require_plain_texts(study: Study, background: object) -> None:
    if isinstance(rows := study.table.rows, TextRows) and rows.layout.is_several:
        raise InputError(
            "An audit explains one text, and this model takes several columns. Pass a function "
            "of one list of strings that fills in the rest, or use probe."
        )
    if background is not None:
        raise InputError("Texts take no background: a word is compared with its absence. Omit it.")
