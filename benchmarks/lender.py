"""The lender's set-up: one realistic case for the tests and the benchmarks.

The loans are Lending Club's, from `credit/lending_club.csv` in the folder `PARIBUS_DATA`. The label
is true for a grade of D or worse, so an applicant wants `False`.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

import paribus

FORMULAS = {
    "loan_to_income": "funded_amnt / annual_inc",
    "payment_to_income": "funded_amnt / term / (annual_inc / 12)",
    "instalment_use": "total_bal_il / (total_il_high_credit_limit + 1)",
}
CAN_CHANGE = {
    "funded_amnt": "down",
    "annual_inc": "up",
    "revol_util": "down",
    "total_bal_il": "down",
    "inq_last_6mths": "down",
}
KNOCK_OUTS = {
    "in arrears now": "acc_now_delinq > 0",
    "repeated arrears": "delinq_2yrs >= 4",
    "loan too large for the income": "loan_to_income > 0.45",
    "large loan on an unverified income": (
        "verification_status == 'Not_Verified' and funded_amnt > 30000"
    ),
}
LARGE_LOAN = "funded_amnt > 20000"
THRESHOLD, PREVIOUS_THRESHOLD = 0.3, 0.35
_TRAINING, _CALIBRATION, _APPLICANTS = slice(6_000), slice(6_000, -2_000), slice(-2_000, None)


@cache
def loans() -> tuple[pd.DataFrame, pd.Series]:
    """All 9,857 loans, shuffled, with their labels."""
    frame = pd.read_csv(Path(os.environ["PARIBUS_DATA"]) / "credit/lending_club.csv")
    frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    X = frame.drop(columns=["int_rate", "sub_grade", "Class"]).assign(
        term=frame["term"].str.removeprefix("term_").astype(int),
        all_util=np.where(frame["num_il_tl"] == 0, 999, frame["all_util"]),
    )
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return with_ratios(X), frame["sub_grade"] >= "D"


def with_ratios(X: pd.DataFrame) -> pd.DataFrame:
    """As the lender's own code computes them."""
    return X.assign(**{name: X.eval(text, engine="python") for name, text in FORMULAS.items()})


def applicants() -> tuple[pd.DataFrame, pd.Series]:
    """The 2,000 loans that no model has seen."""
    X, y = loans()
    return X[_APPLICANTS], y[_APPLICANTS]


@cache
def booster(trees: int = 500, seed: int = 0) -> LGBMClassifier:
    X, y = loans()
    settings = {"learning_rate": 0.03, "subsample": 0.8, "subsample_freq": 1, "n_jobs": 1}
    bare = LGBMClassifier(n_estimators=trees, num_leaves=16, random_state=seed, verbose=-1)
    return bare.set_params(**settings).fit(X[_TRAINING], y[_TRAINING])


@cache
def calibrated(trees: int = 500, seed: int = 0) -> CalibratedClassifierCV:
    X, y = loans()
    isotonic = CalibratedClassifierCV(FrozenEstimator(booster(trees, seed)), method="isotonic")
    return isotonic.fit(X[_CALIBRATION], y[_CALIBRATION])


@cache
def model(trees: int = 500, seed: int = 0, threshold: float = THRESHOLD) -> Any:
    """The calibrated booster behind its threshold, without the knock-outs."""
    X, y = loans()
    frozen = FrozenEstimator(calibrated(trees, seed))
    deciding = FixedThresholdClassifier(
        frozen, threshold=threshold, response_method="predict_proba"
    )
    return deciding.fit(X[_CALIBRATION], y[_CALIBRATION])


def previous() -> Any:
    return model(300, 1, PREVIOUS_THRESHOLD)


@cache
def for_large_loans() -> CalibratedClassifierCV:
    """The second segment's model: it knows those loans alone, and not the applicant's state."""
    X, y = loans()
    X, is_large = X.drop(columns="addr_state"), X.eval(LARGE_LOAN)
    training, calibration = (X[part][is_large[part]] for part in (_TRAINING, _CALIBRATION))
    bare = clone(booster()).set_params(n_estimators=200).fit(training, y[training.index])
    isotonic = CalibratedClassifierCV(FrozenEstimator(bare), method="isotonic")
    return isotonic.fit(calibration, y[calibration.index])


def policy(*, segments: bool = True) -> paribus.Policy:
    """The whole decision: the calibrated models, the threshold and the knock-outs."""
    scorer: Any = calibrated()
    if segments:
        scorer = paribus.Segments({LARGE_LOAN: for_large_loans()}, otherwise=scorer)
    return paribus.Policy(scorer, approve=paribus.Below(THRESHOLD), decline=KNOCK_OUTS)


def previous_policy() -> paribus.Policy:
    below = paribus.Below(PREVIOUS_THRESHOLD)
    return paribus.Policy(calibrated(300, 1), approve=below, decline=KNOCK_OUTS)


def careful_schema() -> paribus.Schema:
    """All that a careful validator says of the columns, and nothing of what applicants can do."""
    schema = paribus.Schema.infer(loans()[0])
    for name, formula in FORMULAS.items():
        schema = schema.edit(name, derived=formula)
    return schema.edit("all_util", special=[999]).edit("term", values=[36, 60])


def with_limits(schema: paribus.Schema) -> paribus.Schema:
    """An applicant can change five features, each one way."""
    for name in [name for name in schema if name not in FORMULAS]:
        way = CAN_CHANGE.get(name)
        schema = schema.edit(name, frozen=way is None, direction=way)
    return schema
