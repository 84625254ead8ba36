"""Run as a program, it seeks one small plan, which compiles the search into numba's cache."""

import numpy as np

from paribus.data.feature import Feature
from paribus.data.schema import Schema
from paribus.ir.wants import Above
from paribus.questions.recourse.verb import recourse


def main() -> None:
    from sklearn.tree import DecisionTreeRegressor

    X = np.indices((2, 2), np.float64).reshape(2, -1).T
    # With steps, no single change is read from a curve, which would need other kernels.
    schema = Schema(Feature(name, "integer", 0, 1, 1, step=1) for name in range(2))
    model = DecisionTreeRegressor().fit(X, X.prod(axis=1))
    recourse(model, X, want=Above(0.5), features=0, schema=schema, n_jobs=1)


if __name__ == "__main__":
    main()
