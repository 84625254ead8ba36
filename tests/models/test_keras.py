import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paribus
from paribus import Model, Queries, probe

os.environ["KERAS_BACKEND"] = "torch"
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
X = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
FIGURES = ["prediction", "lowest", "highest", "rise", "fall"]


@pytest.fixture(scope="module")
def keras():
    import keras

    keras.utils.set_random_seed(0)
    return keras


def dense(keras, activation="relu"):
    layers, scaler = keras.layers, keras.layers.Normalization(mean=1.0, variance=4.0, axis=None)
    hidden = layers.Dense(8, activation), layers.BatchNormalization(), layers.Dropout(0.5)
    return keras.Sequential([keras.Input((3,)), scaler, *hidden, layers.Dense(1, "sigmoid")])


@pytest.mark.slow
@pytest.mark.parametrize(("activation", "guarantee"), [("relu", "exact"), ("gelu", "bounded")])
def test_a_model_is_read_as_its_own_predict_answers(keras, activation, guarantee):
    model, options = dense(keras, activation), {"schema": X, "radius": 0.5}
    found = probe(model, X[:4], **options)
    slow = probe(model.predict_on_batch, X[:4], engine=Queries(2_001), **options)
    assert set(found.summary()["guarantee"]) == {guarantee}, found.notes
    np.testing.assert_allclose(found.to_frame()[FIGURES], slow.to_frame()[FIGURES], atol=5e-4)


@pytest.mark.parametrize("form", [list, dict])
def test_several_inputs_with_an_embedding(keras, form):
    layers, rows = keras.layers, pd.DataFrame(X, columns=list("abc")).assign(c=np.arange(100) % 4)
    x, code = keras.Input((2,), name="x"), keras.Input((1,), dtype="int32", name="code")
    joined = layers.Concatenate()([x, layers.Flatten()(layers.Embedding(4, 2)(code))])
    inputs = [x, code] if form is list else {"x": x, "code": code}
    model = keras.Model(inputs, layers.Dense(1)(layers.Dense(8, "relu")(joined)))
    found = probe(Model(model, inputs={"code": ["c"], "x": ["a", "b"]}), rows, engine="exact")
    own = model.predict_on_batch({"x": X[:, :2], "code": rows[["c"]].to_numpy()})
    np.testing.assert_allclose(found.to_frame()["prediction"][::3], own[:, 0], atol=1e-6)
    assert found.schema["c"].levels == (0, 1, 2, 3)


@pytest.mark.slow
def test_a_file_on_the_command_line(keras, cli):
    model = dense(keras)
    model.save("model.keras")
    np.save("rows.npy", X)
    run = cli("probe model.keras rows.npy --returns probabilities --engine exact --save out.json")
    assert run.status == 0, run.err
    found, own = paribus.load("out.json"), probe(Model(model, "probabilities"), X)
    np.testing.assert_allclose(found.to_frame()[FIGURES], own.to_frame()[FIGURES])
    Path("cut.keras").write_bytes(Path("model.keras").read_bytes()[:900])
    assert "cut short" in cli("probe cut.keras rows.npy").err
    doubled = keras.layers.Lambda(lambda x: 2 * x[:, :1], output_shape=(1,))
    keras.Sequential([keras.Input((3,)), doubled]).save("code.keras")
    assert "--trust-model" in cli("probe code.keras rows.npy").err
    assert cli("probe code.keras rows.npy --trust-model").status == 0


@pytest.mark.slow
@pytest.mark.parametrize("slope", [0.0, 0.2])
def test_a_relu_with_a_cap_is_read(keras, slope):
    capped = keras.layers.ReLU(max_value=0.5, negative_slope=slope)
    layers = [keras.layers.Dense(8), capped, keras.layers.Dense(1)]
    model, options = keras.Sequential([keras.Input((3,)), *layers]), {"schema": X, "radius": 0.5}
    found = probe(model, X[:4], engine="exact", **options)
    slow = probe(model.predict_on_batch, X[:4], engine=Queries(2_001), **options)
    np.testing.assert_allclose(found.to_frame()[FIGURES], slow.to_frame()[FIGURES], atol=2e-3)
