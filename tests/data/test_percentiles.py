"""An inferred span and bulk are numpy's percentiles, to the last digit."""

import numpy as np
import pytest

import paribus


@pytest.mark.parametrize("rows", [2, 3, 21, 101, 1_234])
def test_span_and_bulk_are_percentiles_of_the_present_values(rows):
    values = np.random.default_rng(rows).lognormal(size=rows)
    feature = paribus.Schema.infer(np.append(values, np.nan)[:, None])[0]
    least, lower, upper, most = np.percentile(values, [1, 5, 95, 99])
    assert (feature.span, feature.bulk) == (most - least, (lower, upper))
