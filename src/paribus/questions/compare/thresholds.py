"""Two classifiers with the same scores are other models if they decide at other thresholds."""

import math
from dataclasses import replace

from paribus.ir.decisions import DECISION, total_of
from paribus.questions.compare.pair import Pair
from paribus.study.study import Study


def by_decision(pair: Pair, tolerance: float) -> Pair | None:
    """The same pair on the scale of its decisions, unless its scores settle those.

    They do if both decide at one threshold. A row on that threshold may still flip, as between two
    exports of one model, but only by a change that counts as none.
    """
    if not all(
        each.adapter.is_classifier and each.output.scale != DECISION for each in pair.studies
    ):
        return None
    (old_scale, old), (new_scale, new) = map(_threshold, pair.studies)
    slack = tolerance if old_scale == pair.old.output.scale else 0.0
    if old_scale == new_scale != DECISION and math.isclose(old, new, rel_tol=1e-6, abs_tol=slack):
        return None
    return replace(pair, old=pair.old.deciding(), new=pair.new.deciding())


def _threshold(study: Study) -> tuple[str, float]:
    """On which scale the model decides, and at which score of the class under study."""
    output, column = study.output, study.output.column or 0
    if study.adapter.scorer is not None:
        return DECISION, 0.5
    if (own := study.adapter.threshold(column)) is None:
        return output.scale, total_of(output.scale) / 2
    is_own = own.column == column or own.scale == "points"
    return own.scale, own.value if is_own else total_of(own.scale) - own.value
