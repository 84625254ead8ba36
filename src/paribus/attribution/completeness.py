"""Whether attributions add up to this model, class and baseline, and if not, what they may be of.

Each function returns the rest of a sentence that starts with the attributions' name, or "".
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, spread
from paribus.core.errors import ModelError
from paribus.ir.output import predict_scores
from paribus.study.study import Study

_FEW_ROWS = 5
_CLOSE = 0.01
_ROUGH = 0.05
"""Shares of the output's span. The second leaves room for the steps of a numerical integral."""


@dataclass(frozen=True)
class AttributionSums:
    """For some `rows` of the study: their attributions' sums, and the `gaps` that those should be,
    which are the outputs minus the baseline's mean output."""

    study: Study
    rows: Array
    sums: Array
    gaps: Array

    @property
    def miss(self) -> float:
        return float(np.abs(self.sums - self.gaps).max())

    def allowed(self, share: float) -> float:
        size = max(float(np.abs(self.gaps).max()), spread(self.study.reference_outputs))
        return share * size + self.study.rounding

    def incomplete(self, remedy: str, share: float) -> str:
        if self.miss <= self.allowed(share):
            return ""
        return (
            f"does not add up to the {self.study.output.words()} minus the baseline's: a row's sum "
            f"is off by up to {self.miss:.3g}, where that difference is at most "
            f"{np.abs(self.gaps).max():.3g}. {remedy}"
        )

    def of_another_baseline(self, drawn: bool) -> str:
        """A background that was `drawn` has a mean that is itself only an estimate."""
        residuals = self.sums - self.gaps
        if len(self.rows) < 2 or not self._follows(self.gaps):
            return ""
        if np.abs(residuals).mean() <= self.allowed(2 * _ROUGH if drawn else _CLOSE):
            return ""
        return (
            f"adds up to the {self.study.output.words()} from another baseline: each row's sum is "
            f"off by about {np.abs(residuals).mean():.3g}. Give the same background to both."
        )

    def of_another_output(self) -> str:
        """Sums that are, but for a constant, another of the model's outputs."""
        if len(self.rows) < _FEW_ROWS or self._follows(self.gaps):
            return ""
        for words, outputs in self._outputs():
            if self._follows(outputs):
                return (
                    f"adds up to the {words}, and not to the {self.study.output.words()}. Give "
                    "both the same output and scale."
                )
        return ""

    def followed(self) -> Array | None:
        """The model's own output, of any class and scale, that the sums are but for a constant."""
        return next((outputs for _, outputs in self._outputs() if self._follows(outputs)), None)

    def _outputs(self) -> Iterator[tuple[str, Array]]:
        study, rows = self.study, self.study.table.rows.take(self.rows)
        for scale in study.adapter.scales:
            output = dataclasses.replace(study.output, scale=scale)
            try:
                scores = predict_scores(study.adapter, rows, scale).astype(np.float64)
            except ModelError:  # A probability of 0 or 1 has no finite raw score.
                continue
            if scores.shape[1] not in (1, len(output.classes)):
                continue
            yield output.words(), output.pick(scores, study.columns[self.rows])
            for column, outputs in enumerate(output.widen(scores).T):
                yield output.words(column), outputs

    def of_another_model(self, claimed: bool) -> str:
        """Unless they are `claimed` to add up, only sums that look like some model's gaps count:
        they lie around 0 and go with the output, as those of slopes or magnitudes do not."""
        if self._follows(self.gaps, _ROUGH) or not (claimed or self._look_like_gaps()):
            return ""
        if (
            claimed and np.ptp(self.gaps) == np.ptp(self.sums) == 0
        ):  # Any baseline could explain it.
            return ""
        return self.incomplete(
            "It may explain another model, or other rows or classes. Compute it again for these, "
            "unless its method is not meant to add up.",
            _ROUGH,
        )

    def _look_like_gaps(self) -> bool:
        sums, gaps = self.sums, self.gaps
        if len(sums) < 4 * _FEW_ROWS or not (np.ptp(gaps) > 0 and sums.min() < 0 < sums.max()):
            return False
        agreement = pd.Series(sums).corr(pd.Series(gaps), method="spearman")
        return bool(abs(agreement) > 0.6 and abs(sums.mean()) < sums.std())

    def _follows(self, outputs: Array, share: float = _CLOSE) -> bool:
        """Whether the sums differ from outputs that vary by a constant: one for each class."""
        classes = self.study.columns[self.rows]
        groups = [classes == each for each in np.unique(classes)]
        stray = max(np.ptp((self.sums - outputs)[group]) for group in groups)
        return bool(stray < 2 * share * max(np.ptp(outputs[group]) for group in groups))
