"""Models whose answer for a row changes, by itself or with its batch."""

import inspect

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import paribus
from paribus.ir.adapter import Adapter
from paribus.ir.wrapper import Wrapper

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.integers(20, 60, 300), "debt": RNG.uniform(0, 1, 300)})
WIDE = paribus.Schema.infer(X).edit("age", high=90)
GENDER = paribus.Swap("gender", ["he", "she"])


def coin_for_the_old(chance):
    rng = np.random.default_rng(1)
    return lambda rows: rows["debt"] + (rows["age"] > 80) * (rng.random(len(rows)) < chance)


@pytest.mark.parametrize("chance", [0.02, 0.5])
@pytest.mark.parametrize("rows", [X, X[:20]], ids=len)
def test_a_model_that_is_random_only_at_moved_values_is_refused(rows, chance):
    rule = paribus.Rule("age", "never-increases")
    with pytest.raises(paribus.ModelError, match="answers differently"):
        paribus.check(coin_for_the_old(chance), rows, rule, schema=WIDE)


def test_advice_is_not_given_on_a_coin():
    with pytest.raises(paribus.ModelError, match="answers differently"):
        paribus.recourse(coin_for_the_old(0.5), X[:20], want=paribus.Above(1), schema=WIDE)


def test_a_judge_that_is_random_only_on_edited_texts_is_refused():
    rng = np.random.default_rng(0)

    def judge(texts):
        return [rng.random() if "she" in text else 0.5 for text in texts]

    with pytest.raises(paribus.ModelError, match="answers differently"):
        paribus.probe(judge, ["he ran", "he sat down"], features=GENDER)


def test_a_judge_that_sees_its_padding_gets_each_text_alone():
    def judge(texts):
        return [len(text) + max(map(len, texts)) for text in texts]

    found = paribus.probe(judge, ["he ran", "he sat down"], features=GENDER)
    assert found.to_frame()["prediction"].tolist() == [12, 22]
    assert any("asked alone" in note for note in found.notes)


@pytest.mark.parametrize("count", [1, 2, 10])
@pytest.mark.filterwarnings("ignore")
def test_a_quantised_network_is_asked_row_by_row(count):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
    network = torch.ao.quantization.quantize_dynamic(layers.eval(), {torch.nn.Linear})

    def alone(age, debt):
        return network(torch.tensor([[age, debt]], dtype=torch.float32)).item()

    found = paribus.probe(network, X[:count], features="age", schema=X, delta=3)
    for line, debt in zip(found.to_frame().itertuples(), X["debt"], strict=False):
        own = [alone(age, debt) for age in np.arange(line.left, line.right + 1)]
        assert line.prediction == alone(line.value, debt)
        assert (line.lowest, line.highest) == (min(own), max(own))
    assert any("asked alone" in note for note in found.notes)


@pytest.mark.slow
def test_a_pipeline_that_mixes_rows_is_not_read():
    def shrunk(rows):
        return rows - rows.mean() / 2

    model = make_pipeline(FunctionTransformer(shrunk), LinearRegression()).fit(X, X["age"])
    found = paribus.probe(model, X[:5], features="debt", schema=X, engine=paribus.Queries(3))
    alone = [model.predict(X[at : at + 1])[0] for at in range(5)]
    assert found.to_frame()["prediction"].tolist() == pytest.approx(alone)
    with pytest.raises(paribus.NotExactError, match="mixes the rows"):
        paribus.probe(model, X[:5], features="debt", schema=X, engine="exact")


def test_one_that_needs_its_batch_is_refused():
    with pytest.raises(paribus.ModelError, match="answers differently"):
        paribus.probe(lambda rows: rows["debt"] / rows["debt"].std(), X)


def test_a_steady_model_is_asked_little_more():
    sizes = []

    def model(rows):
        sizes.append(len(rows))
        return rows["debt"]

    paribus.probe(model, X, features="debt", engine=paribus.Queries(100))
    assert sum(sizes) < 1.04 * 101 * len(X)


def test_an_unknown_regressor_has_no_raw_scale():
    with pytest.raises(paribus.InputError, match="no raw scale"):
        paribus.probe(KNeighborsRegressor().fit(X, X["age"]), X, scale="raw")


def test_a_wrapper_forwards_all_that_an_adapter_tells():
    told = {
        name
        for name, member in vars(Adapter).items()
        if (inspect.isfunction(member) or isinstance(member, property)) and name[0] != "_"
    }
    assert told - set(vars(Wrapper)) <= {"digest", "meeting", "pieces", "training_levels_in"}
