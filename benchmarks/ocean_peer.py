"""The cheapest plan from OCEAN's CP-SAT backend. It runs in OCEAN's environment, not in Paribus's.

`python -m benchmarks.ocean_peer FOLDER` reads `question.pickle` there, and writes `answers.json`.
"""

import json
import pickle
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ocean.abc import Mapper
from ocean.cp import Explainer
from ocean.feature import Feature
from ortools.sat.python.cp_model import Domain

from benchmarks.plan_limits import Answer, Column

_SCALE = 10**8  # OCEAN's own, since CP-SAT's costs are whole numbers.


def _key(column: Column) -> tuple[str, str]:
    if column.group:
        return column.group, column.name.removeprefix(f"{column.group} ")
    return column.name, ""


def _mapper(columns: Sequence[Column]) -> Any:
    keys, features = [_key(column) for column in columns], {}
    for column, (name, _) in zip(columns, keys, strict=True):
        if column.group:
            codes = [code for group, code in keys if group == name]
            features[name] = Feature(Feature.Type.ONE_HOT_ENCODED, codes=codes)
        else:
            ends = column.low - 1, column.high + 1
            features[name] = Feature(Feature.Type.CONTINUOUS, levels=ends)
    return Mapper(features, columns=pd.MultiIndex.from_tuples(keys))


class Limited(Explainer):
    """OCEAN's model of the trees, with the benchmark's cost and limits for its plain distance.

    As in OCEAN's own objective, a number's cost is looked up by its cell between thresholds.
    """

    def __init__(self, model: Any, columns: Sequence[Column], changes: int) -> None:
        super().__init__(model, mapper=_mapper(columns))
        self.inputs, self.changes = columns, changes
        self.moved = [self.NewBoolVar(f"moved {column.name}") for column in columns]
        self.places: list[tuple[Any, Any]] = []

    def add_objective(self, x: Any, *, norm: int = 1) -> None:
        costs, self.places = [], []
        for column, value, moved in zip(self.inputs, x, self.moved, strict=True):
            name, code = _key(column)
            feature = self.mapper[name]
            cell = feature.xget(code or None)
            nearest = column.nearest(value, np.array([0.5]) if code else feature.levels[1:-1])
            allowed = Domain.FromValues(np.flatnonzero(~np.isnan(nearest)).tolist())
            own = int(np.flatnonzero(nearest == value)[0])
            self.add_garbage(
                self.AddLinearExpressionInDomain(cell, allowed),
                self.Add(cell == own).OnlyEnforceIf(~moved),
                self.Add(cell != own).OnlyEnforceIf(moved),
            )
            if code:
                costs.append(_SCALE // 2 * moved)
            else:
                table = np.nan_to_num(column.cost(value, nearest) * _SCALE).astype(int).tolist()
                feature.objvarget().Proto().domain[:] = [0, max(table)]
                self.add_garbage(self.AddElement(cell, table, feature.objvarget()))
                costs.append(feature.objvarget())
            self.places.append((cell, nearest))
        halves = (int(2 * c.share) * m for c, m in zip(self.inputs, self.moved, strict=True))
        self.add_garbage(self.Add(sum(halves) <= 2 * self.changes))
        self.Minimize(sum(costs))

    def answer(self, row: list[float], time_limit: float) -> Answer:
        start = time.process_time()
        found = self.explain(np.array(row), y=1, norm=1, max_time=time_limit, num_workers=1)
        new = None
        if found is not None:
            new = [float(nearest[self.solver.Value(cell)]) for cell, nearest in self.places]
        proved = self.get_solving_status() in ("OPTIMAL", "INFEASIBLE")
        return Answer(new, proved, time.process_time() - start)


def main(folder: Path) -> None:
    warnings.simplefilter("ignore", UserWarning)  # It warns of every status but the optimal one.
    model, columns, rows, changes, limit = pickle.loads((folder / "question.pickle").read_bytes())
    explainer = Limited(model, columns, changes)
    (folder / "answers.json").write_text(json.dumps([explainer.answer(row, limit) for row in rows]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
