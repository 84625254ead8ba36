"""One binned variable of a scorecard: its cells, its special codes and its trend."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
from optbinning import OptimalBinning

from paribus.core.aliases import Level
from paribus.core.arrays import Array, dense
from paribus.ir.adapter import MADE_UP_LEVEL
from paribus.models.estimator import require_known, require_own

_OWN = ("OptimalBinning", "ContinuousOptimalBinning")
_SETTINGS = """
    cat_cutoff cat_unknown class_weight divergence dtype gamma max_bin_n_event max_bin_n_nonevent
    max_bin_size max_n_bins max_n_prebins max_pvalue max_pvalue_policy min_bin_n_event
    min_bin_n_nonevent min_bin_size min_event_rate_diff min_mean_diff min_n_bins min_prebin_size
    mip_solver monotonic_trend name outlier_detector outlier_params prebinning_kwargs
    prebinning_method solver special_codes split_digits time_limit user_splits user_splits_fixed
    verbose
"""
_TRENDS = {"ascending": 1, "descending": -1}


def public_names(part: object) -> list[str]:
    return [name for name in vars(part) if not name.startswith("_")]


@dataclass(frozen=True)
class Variable:
    """Within a cell, which is a bin or a special code or a level, it scores the same."""

    binning: OptimalBinning

    @property
    def is_category(self) -> bool:
        return getattr(self.binning, "dtype", "") == "categorical"

    def require_known(self) -> None:
        require_own(self.binning, "optbinning", _OWN)
        require_known("a binning has the setting", public_names(self.binning), _SETTINGS.split())

    @property
    def _special_bins(self) -> list[list[Level]]:
        codes = self.binning.special_codes
        groups = codes.values() if isinstance(codes, dict) else [[] if codes is None else codes]
        return [np.ravel(np.array(each, dtype=object)).tolist() for each in groups]

    @property
    def special(self) -> tuple[float, ...]:
        """The special codes that are numbers."""
        codes = [code for group in self._special_bins for code in group if isinstance(code, Real)]
        numbers = np.unique(np.array(codes, dtype=np.float64))
        return tuple(numbers[~np.isnan(numbers)].tolist())

    @property
    def levels(self) -> tuple[Level, ...]:
        """A process gives its special codes to every variable, so only those of a bin that had
        rows, and of the same kind as the other levels, count as levels."""
        binned = [level for group in self.binning.splits for level in group]
        counts = self._counts[len(self.binning.splits) :]
        groups = (group for group, count in zip(self._special_bins, counts, strict=False) if count)
        kinds = {isinstance(level, str) for level in binned}
        codes = [code for group in groups for code in group if isinstance(code, str) in kinds]
        return tuple(level for level in dict.fromkeys(binned + codes) if not pd.isna(level))

    @property
    def _counts(self) -> Array:
        binning = self.binning
        binary = getattr(binning, "_n_event", None) is not None
        return np.asarray(binning._n_event + binning._n_nonevent if binary else binning._n_records)

    @property
    def trend(self) -> int:
        """Of the event rate or the mean: 1 or -1, and 0 where no direction was asked for."""
        binning = self.binning
        declared = getattr(binning, "monotonic_trend", None) or ""
        if self.is_category or type(binning).__name__ not in _OWN:
            return 0
        if not declared.startswith("auto"):
            return _TRENDS.get(declared, 0)
        # The library does not keep what "auto" chose, so the bins have to tell.
        totals = binning._n_event if type(binning) is OptimalBinning else binning._sums
        bins = len(binning.splits) + 1
        steps = np.diff(totals[:bins] / np.maximum(self._counts[:bins], 1e-300))
        return int((steps > 0).any()) - int((steps < 0).any())

    @cached_property
    def cuts(self) -> Array | None:
        """Each special code is a cell of its own, one float wide."""
        if self.is_category:
            return None
        codes = np.array(self.special)
        cuts = np.concatenate([self.binning.splits, codes, np.nextafter(codes, np.inf)])
        return np.unique(cuts[cuts > -np.inf])

    @cached_property
    def _codes(self) -> dict[Level, int]:
        groups = [*self.binning.splits, *self._special_bins]
        levels = dict.fromkeys(level for group in groups for level in group if not pd.isna(level))
        return {level: code for code, level in enumerate(levels, 1)}

    @property
    def examples(self) -> Array:
        """A value from each cell, in the order of a lookup table's entries."""
        if self.cuts is None:
            return np.array([np.nan, *self._codes, MADE_UP_LEVEL], dtype=object)
        below = np.nextafter(self.cuts[0], -np.inf) if len(self.cuts) else 0.0
        return np.concatenate([[np.nan, below], self.cuts])

    def encode(self, column: pd.Series) -> Array:
        if not self.is_category:
            return dense(column)
        found, seen = pd.factorize(column)
        codes = [self._codes.get(level, len(self._codes) + 1) for level in seen]
        return np.asarray(np.array([*codes, 0], dtype=np.float64)[found])
