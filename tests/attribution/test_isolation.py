"""Attribution leaves the caller's process, model and rows as they were, also among threads."""

import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import torch

import paribus
from paribus import attribute

X = np.random.default_rng(0).normal(size=(100, 12))


def model(rows):
    return np.asarray(rows).prod(axis=1)


def drawing(predict, rows, background):
    draws = [np.random.rand(), predict(rows)[0], random.random(), torch.rand(1).item()]  # noqa: NPY002
    return np.resize(draws, rows.shape)


def state():
    numpy = np.random.get_state()  # noqa: NPY002
    generators = numpy[1].tolist(), numpy[2], random.getstate(), torch.get_rng_state().tolist()
    return generators, list(warnings.filters), dict.copy(mpl.rcParams)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["shap", drawing])
def test_a_seed_gives_the_same_values_in_threads_and_leaves_no_trace(method):
    def values(seed):
        return attribute(
            model, X[:4], method=method, background=X[-2:], samples=200, rng=seed
        ).values

    alone, before = [values(0), values(1)], state()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(values, [0, 1] * 6)), alone * 6)
    assert state() == before
    assert not np.array_equal(*alone)


@pytest.mark.slow
def test_shap_on_images_leaves_the_global_generator_alone():
    attribute(model, X[:1], background="zero", samples=20)
    before = state()
    attribute(lambda x: x.sum(axis=(1, 2)), X[:2].reshape(1, 4, 6), background="zero", samples=20)
    assert state()[0] == before[0]


@pytest.mark.slow
def test_a_method_may_call_attribute_also_from_a_thread_of_its_own():
    def nested(predict, rows, background):
        return attribute(predict, rows, method=drawing).values

    def threaded(*given):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(nested, *given).result()

    before = state()[0]
    np.testing.assert_array_equal(
        *(attribute(model, X, method=m).values for m in (nested, threaded))
    )
    assert state()[0] == before


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, torch.tensor])
def test_a_method_that_writes_gets_copies(container):
    def scribbling(predict, rows, background):
        for table in (rows, background):
            (table[0].array if hasattr(table, "iloc") else table)[:] = 7.0
        return np.zeros(rows.shape)

    rows = container(X.copy())
    attribute(model, rows, method=scribbling, background=rows)
    np.testing.assert_array_equal(rows, X)


def test_a_module_keeps_its_gradients_and_modes():
    def backward(predict, rows, background):
        rows = torch.tensor(rows, requires_grad=True)
        predict(rows).sum().backward()
        return rows.grad

    net = torch.nn.Sequential(torch.nn.Linear(12, 1), torch.nn.Dropout())
    net[0].bias.grad = torch.ones(1)
    paribus.audit(net, X, methods=[backward, "gradient", "ig"], background="zero", sample=2)
    with torch.inference_mode():
        slopes = attribute(net, X[:2], method="gradient").values
    np.testing.assert_allclose(slopes[0], net[0].weight.detach()[0])
    assert (net[0].weight.grad, net[0].bias.grad.item(), net.training) == (None, 1, True)


@pytest.mark.slow
def test_figures_in_threads_leave_the_settings_alone():
    scored = paribus.audit(model, X[:, :2], methods=[])
    scored.plot("roc")
    before = state()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: scored.plot("roc")._repr_svg_(), range(3)))
    assert state() == before
