"""Drawn models of the other libraries. They have worlds of their own, from `FIRST_SEED` on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from differential.case import pick
from drawn.columns import Space
from drawn.models import Asked, Recipe, target_of
from made import imblearn
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

FIRST_SEED = 1_000_000
_STEPS = ("imbalanced-learn", "category_encoders", "feature-engine", "skrub")
_TERMS = ("b", "I(a * b)", "I((b - 2) ** 2)", "np.log1p(c)", "bs(c, df=2, degree=1)", "I(c > 1)")
_FLOATS = ("float32", "float64")


def drawn(rng):
    """A space and a recipe. A generalised linear model takes no missing value."""
    library = pick(rng, *_STEPS, "statsmodels", "statsmodels", "glum", "skorch")
    while not _suits(library, space := Space.drawn(rng)):
        pass
    recipe = Recipe.drawn(rng)
    if library in _STEPS:
        return space, Stepped(**vars(recipe), library=library)
    task = "value" if recipe.task == "value" else "binary"
    return space, Whole(task, "bare", recipe.scale, recipe.label, library)


def _suits(library, space):
    if library == "skorch":
        is_laid_out = space.container == "float32"
    else:
        is_laid_out = space.container == "pandas"
    X = pd.DataFrame(space.table(space.cells)) if is_laid_out else None
    if library in _STEPS or not is_laid_out:
        return is_laid_out
    is_wide = all(each.dtype in ("int64", *_FLOATS) for each in space.columns[:2])
    return is_wide and not X.isna().any(axis=None)


@dataclass(frozen=True)
class Stepped(Recipe):
    """A tree or a linear model behind a library's steps, in any wrapper."""

    library: str

    def estimator(self, family, X, rng):
        last = self.bare(family if family in ("linear", "tree", "forest") else "tree")
        levels = list(X.select_dtypes("category"))
        if self.library == "skrub":
            import skrub

            return make_pipeline(skrub.TableVectorizer(), SimpleImputer(), last)
        if self.library == "feature-engine":
            return make_pipeline(*_engine_steps(X, levels, rng), last)
        import category_encoders as ce

        encoder = pick(rng, ce.OneHotEncoder, ce.CountEncoder, ce.BinaryEncoder, ce.OrdinalEncoder)
        steps = [encoder(cols=levels), SimpleImputer(), last]
        if self.library == "category_encoders" or self.task == "value":
            return make_pipeline(*steps)
        over_sampling, pipeline = imblearn().over_sampling, imblearn().pipeline

        return pipeline.make_pipeline(*steps[:2], over_sampling.SMOTE(random_state=0), last)


def _engine_steps(X, levels, rng):
    from feature_engine import discretisation, encoding, imputation, outliers

    steps = [imputation.MeanMedianImputer(variables=[*X.select_dtypes("number")])]
    if levels:
        steps += [imputation.CategoricalImputer(), encoding.CountFrequencyEncoder()]
    changed = [pick(rng, "a", "b")]
    binner = discretisation.EqualWidthDiscretiser(variables=changed, bins=3)
    capper = outliers.Winsorizer("gaussian", "both", 0.8, variables=changed)
    return [*steps, pick(rng, binner, capper)]


@dataclass(frozen=True)
class Whole(Recipe):
    """A library's own model. A formula's curved terms and a network are bounded only closely, so a
    claim near the truth may stay open."""

    library: str

    def fitted(self, space, cells, rng):
        X, y = space.table(cells), target_of(cells, self.task, rng)
        make = {"statsmodels": _statsmodels, "glum": _glum, "skorch": _skorch}[self.library]
        model, score = make(X, y, self.task, rng)
        if self.task == "value":
            return Asked(model, score, options={}, provable=False)

        def gives(X):
            return (score(X) > 0.5) == self.label

        def probability(X):
            return score(X) if self.label else 1 - score(X)

        output = gives if self.scale == "decision" else probability
        options = {"output": self.label, "scale": self.scale}
        return Asked(model, output, gives, self.label, options, provable=False)


def _formula(X, rng):
    others = [name for name in X if name not in "abc"]
    terms = ["a", "c", pick(rng, *_TERMS[:3]), pick(rng, *_TERMS[3:]), "b", *others]
    if others[-1:] in (["home"], ["grade"], ["owner"]):
        terms.append(pick(rng, "b", f"{others[-1]}:b"))
    return "y ~ " + " + ".join(terms).replace("owner", "C(owner)")


def _statsmodels(X, y, task, rng):
    import statsmodels.api as sm

    links = sm.families.links
    binomial = sm.families.Binomial(pick(rng, links.Logit, links.Probit, links.CLogLog)())
    family = pick(rng, sm.families.Gaussian(), sm.families.Poisson())
    model = sm.GLM.from_formula(
        _formula(X, rng), X.assign(y=y), family=family if task == "value" else binomial
    ).fit()
    return model, lambda X: np.asarray(model.predict(X))


def _glum(X, y, task, rng):
    from glum import GeneralizedLinearRegressor

    family = "gamma" if task == "value" else "binomial"
    model = GeneralizedLinearRegressor(family=family, alpha=0.01, formula=_formula(X, rng))
    return model.fit(X.assign(y=y)), model.predict


def _skorch(X, y, task, rng):
    import skorch
    import torch

    torch.manual_seed(int(rng.integers(1_000)))
    first = torch.nn.Linear(X.shape[1], 4)
    with torch.no_grad():
        first.weight /= torch.as_tensor(X.std(axis=0) + np.abs(X.mean(axis=0)) / 10)
    module = torch.nn.Sequential(first, torch.nn.ReLU(), torch.nn.Linear(4, 1))
    make = skorch.NeuralNetRegressor if task == "value" else skorch.NeuralNetBinaryClassifier
    net = make(module, batch_size=-1).initialize()
    return net, lambda X: net.predict_proba(X)[:, -1]
