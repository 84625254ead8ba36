"""TreeSHAP's two tree algorithms, on the user's own columns."""

import numpy as np

from paribus.attribution.job import ExplanationJob, MethodOutput
from paribus.attribution.methods.covers import covers_of
from paribus.attribution.methods.path_shap import path_shap
from paribus.attribution.methods.unfolding import unfolded
from paribus.core.aliases import ModelLike, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError, first_line
from paribus.core.isolation import muted
from paribus.ir import links
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.parsed import Composite, ParsedModel, Unread
from paribus.study.study import Study


def why_unsupported(study: Study) -> str:
    parsed = study.parsed
    if not study.table.columns or study.adapter.differentiable(study.output.scale):
        return "the model is not made of trees"
    if isinstance(parsed, Unread):
        return parsed.reason
    if isinstance(parsed.structure, Composite):
        return "the model has several parts, as a policy does, and is not one sum of trees"
    if not isinstance(parsed.structure, Forest | StepFunction):
        return "the model is not made of trees"
    if not parsed.is_per_column:
        return "the trees test columns that are derived from several features"
    if isinstance(parsed.structure, StepFunction) and parsed.structure.linear:
        return "the trees have linear leaves"
    if not any(_is_sum(parsed, scale) for scale in (study.output.scale, "raw")):
        return "neither the output nor a raw score is the sum of the trees"
    return ""


def _is_sum(parsed: ParsedModel, scale: str) -> bool:
    if scale not in parsed.links:
        return False
    width = len(parsed.structure.base) if isinstance(parsed.structure, Forest) else 2
    scores = np.outer([-3.0, 0.25, 40.0], np.arange(1, width + 1))
    with np.errstate(all="ignore"):
        return np.array_equal(parsed.links[scale](scores), scores)


def why_not_unfoldable(study: Study) -> str:
    if reason := why_unsupported(study):
        return reason
    assert isinstance(study.parsed, ParsedModel)
    return "" if isinstance(study.parsed.structure, Forest) else "the trees use category statistics"


def _of_column(job: ExplanationJob, scores: int) -> tuple[int, float]:
    """The raw score to explain, and -1 for the first class of two that share one score."""
    mirrored = scores < len(job.study.output.classes) and not job.column
    return min(job.column, scores - 1), -1.0 if mirrored else 1.0


def interventional(job: ExplanationJob) -> MethodOutput:
    import shap

    study, parsed, baselines = job.study, job.study.parsed, job.baselines(0)
    assert isinstance(parsed, ParsedModel)
    assert isinstance(parsed.structure, Forest)
    column, sign = _of_column(job, len(parsed.structure.base))
    forest, values = parsed.structure.one_column(column), np.vstack([job.table.values, baselines])
    trees, codes = unfolded(
        forest, parsed, values, parsed.encode(study.table.decode(values).native)
    )
    link = parsed.links[study.output.scale]
    explainer = shap.TreeExplainer(
        {"trees": trees, "base_offset": forest.base[0], "tree_output": "log_odds"},
        shap.maskers.Independent(codes[len(job.table) :], max_samples=len(baselines)),
        model_output="probability" if link is links.sigmoid else "raw",
        feature_perturbation="interventional",
    )
    found = explainer.shap_values(codes[: len(job.table)], check_additivity=False)
    note = "tree_shap adds up to the probability, but is not the Shapley value of the probability."
    raw = link is not links.sigmoid and not _is_sum(parsed, study.output.scale)
    return MethodOutput(sign * found, raw, notes=[note] if link is links.sigmoid else [])


def path_dependent(job: ExplanationJob) -> MethodOutput:
    study, parsed = job.study, job.study.parsed
    assert isinstance(parsed, ParsedModel)
    model, matrix, sources = study.adapter.trees_for_shap(job.table.rows.native)
    forest = parsed.structure
    if isinstance(forest, Forest) and (covers := covers_of(model, forest)) is not None:
        column, sign = _of_column(job, len(forest.base))
        encoded = parsed.encode(job.table.rows.native)
        found, expected = path_shap(forest.one_column(column), covers, encoded)
        sources = [min(each.sources) for each in parsed.inputs or ()] or list(range(forest.width))
    else:
        scores, means = _by_shap(model, matrix)
        column, sign = _of_column(job, len(means))
        found, expected = scores.reshape(len(scores), len(sources), -1)[:, :, column], means[column]
    values: Array = np.zeros(job.table.values.shape)
    np.add.at(values.T, sources, sign * found.T)
    raw = not _is_sum(parsed, study.output.scale)
    if sign < 0 and not raw and study.output.scale == "probability":
        expected -= 1
    note = "tree_shap_path uses the trees' training counts, so it is not the paper's SHAP."
    return MethodOutput(values, raw, sign * float(expected), [note])


def _by_shap(model: ModelLike, matrix: TableLike) -> tuple[Array, Array]:
    """For trees that only their own library can follow, such as CatBoost's on categories."""
    import shap

    with muted():
        try:
            explainer = shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
            found = explainer.shap_values(matrix, check_additivity=False)
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(
                f"shap's TreeExplainer can't take this model ({first_line(error)}). Use "
                "method='shap'."
            ) from error
    return np.asarray(found), np.ravel(explainer.expected_value)
