"""What an audit costs, and what reading shap's game out of the trees saves."""

from functools import partial
from unittest.mock import patch

import paribus
from benchmarks.setting import booster, data
from benchmarks.timing import in_turns, met, table
from paribus.attribution.methods.mixing import Mixer


def audit() -> None:
    call, results = partial(paribus.audit, booster(), data()[0][:500], rng=0, n_jobs=1), {}

    def reading() -> None:
        results["read"] = call().to_frame()

    def asking() -> None:
        with patch.object(Mixer, "of", return_value=None):
            results["asked"] = call().to_frame()

    reading()  # Imports and compilation are not timed.
    read, asked = in_turns([reading, asking])
    same = (results["read"]["verdict"] == results["asked"]["verdict"]).all()
    gap = (results["read"]["auc"] - results["asked"]["auc"]).abs().max()
    line = f"{read:.1f}", f"{asked:.1f}", "the same" if same else "**differ**", f"{gap:.1g}"
    header = "Seconds", "If shap asks the model", "Verdicts", "Largest gap in AUC", "Target"
    title = "`audit` of 500 rows of the XGBoost model, with the defaults"
    table(title, header, [(*line, met("a fifth", 5 * read <= asked))])
