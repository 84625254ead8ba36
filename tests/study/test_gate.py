import numpy as np
import pandas as pd
import pytest

from paribus.core.errors import ModelError, RefutedError
from paribus.data.rows import as_rows
from paribus.study.gate import Side, attack


def side(function, **columns):
    return Side(as_rows(pd.DataFrame(columns)), lambda rows, _: function(rows.native))


def test_a_true_claim_survives_and_gives_the_answers():
    answers = attack("it is small", [side(lambda X: X["a"], a=[1.0, 2.0])], lambda y: y[0] > 2)
    assert answers.tolist() == [[1.0, 2.0]]


def test_a_false_claim_is_refuted_with_its_counterexample():
    sides = [side(lambda X: X["a"] ** 2, a=values) for values in ([1.0, -3.0], [2.0, -2.0])]
    with pytest.raises(RefutedError, match=r"it never falls: it gives 9 for \(a=-3.0\)") as caught:
        attack("it never falls", sides, lambda y: y[1] < y[0])
    assert [each["a"].item() for each in caught.value.counterexample] == [-3.0, -2.0]


def test_rounding_that_comes_from_the_batch_refutes_nothing():
    noisy = side(lambda X: X["a"] + 1e-7 * np.arange(len(X)), a=np.ones(5))
    attack("it is at most 1", [noisy], lambda y: y[0] > 1)


def test_refused_inputs_refute_nothing_and_hide_no_others():
    def picky(X):
        if not np.isfinite(X["a"]).all():
            raise ModelError("refused")
        return X["a"]

    scattered = side(picky, a=np.tile([np.inf, 1.0, np.nan, 5.0], 16))
    assert np.isnan(scattered.answers()).tolist() == [True, False] * 32
    attack("it is at most 5", [scattered], lambda y: ~(y[0] <= 5))
    with pytest.raises(RefutedError):
        attack("it is at most 4", [scattered], lambda y: y[0] > 4)
