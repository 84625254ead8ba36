"""Asking HiGHS, OCEAN and DiCE for plans. Each gives an `Answer` for each row."""

import contextlib
import io
import json
import pickle
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import dice_ml
import pandas as pd
from raiutils.exceptions import UserConfigValidationException

from benchmarks.highs_peer import Program, trees_of
from benchmarks.plan_cases import Case
from benchmarks.plan_limits import Answer

CHANGES = 3
TIME_LIMIT = 30.0


def highs(case: Case, model: Any, rows: pd.DataFrame) -> list[Answer]:
    program = Program(trees_of(model), case.columns)
    return [program.cheapest(row, CHANGES, TIME_LIMIT) for row in rows.to_numpy()]


def ocean(case: Case, model: Any, rows: pd.DataFrame, python: str) -> list[Answer]:
    question = model, case.columns, rows.to_numpy().tolist(), CHANGES, TIME_LIMIT
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "question.pickle").write_bytes(pickle.dumps(question))
        command = [Path(python).absolute(), "-m", "benchmarks.ocean_peer", folder]
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
        return [Answer(*each) for each in json.loads(Path(folder, "answers.json").read_text())]


class _OnText:
    """DiCE varies a category as text, so its model makes the indicators."""

    def __init__(self, case: Case, model: Any) -> None:
        self.case, self.model = case, model

    def predict_proba(self, raw: pd.DataFrame) -> Any:
        return self.model.predict_proba(self.case.encoded(raw))


def dice(case: Case, model: Any, rows: pd.DataFrame) -> list[Answer]:
    numbers = [column for column in case.columns if not column.group]
    # DiCE draws whole numbers only for a column whose type says so.
    raw = case.raw.astype({column.name: int for column in numbers if column.whole})
    known = dice_ml.Data(
        dataframe=raw.assign(wanted=case.y),
        continuous_features=[column.name for column in numbers],
        outcome_name="wanted",
    )
    scorer = dice_ml.Model(_OnText(case, model), backend="sklearn")
    explainer = dice_ml.Dice(known, scorer, method="random")
    return [_one_from_dice(case, explainer, raw.loc[[label]]) for label in rows.index]


def _one_from_dice(case: Case, explainer: Any, row: pd.DataFrame) -> Answer:
    free = [name for name in row if not case.schema[name].frozen]
    ranges = {
        column.name: list(column.reach(float(row[column.name].iloc[0])))
        for column in case.columns
        if column.name in free
    }
    start, quiet = time.process_time(), io.StringIO()
    with (
        contextlib.redirect_stdout(quiet),
        contextlib.redirect_stderr(quiet),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            found = explainer.generate_counterfactuals(
                row, 1, 1, features_to_vary=free, permitted_range=ranges, random_seed=0
            )
        except UserConfigValidationException:  # This is how DiCE says that it found nothing.
            return Answer(None, False, time.process_time() - start)
    taken, (example,) = time.process_time() - start, found.cf_examples_list
    sparse = example.final_cfs_df_sparse
    new = case.encoded(example.final_cfs_df if sparse is None else sparse)
    return Answer(new.iloc[0].tolist(), False, taken)
