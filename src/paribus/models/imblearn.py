"""imbalanced-learn's ensembles. They resample only in `fit`, and predict as scikit-learn's do.

Its pipelines are unwrapped where scikit-learn's are: see `sklearn.forcing.thawed`.
"""

from typing import Any

from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier

from paribus.models.estimator import require_own

_PARENTS = {
    "BalancedRandomForestClassifier": RandomForestClassifier,
    "BalancedBaggingClassifier": BaggingClassifier,
    "EasyEnsembleClassifier": BaggingClassifier,
    "RUSBoostClassifier": AdaBoostClassifier,
}


def convert(model: Any) -> object:
    """The parent class, with the same fitted members."""
    require_own(model, "imblearn", _PARENTS)
    parent = _PARENTS[type(model).__name__]()
    vars(parent).update(vars(model))
    return parent
