"""Each channel of a sequence or an image moves on its own scale."""

import numpy as np
import pytest
import torch
from torch import nn

import paribus
from paribus import Patch, Schema, probe

RNG = np.random.default_rng(0)
VITALS = RNG.normal(size=(40, 12, 3)) * [10, 0.5, 0.02] + [80, 37, 0.95]


@pytest.mark.parametrize("channels_first", [False, True])
def test_each_stays_within_its_own_range_and_the_curve_is_exact(channels_first):
    X = VITALS.transpose(0, 2, 1).copy() if channels_first else VITALS
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(36, 4), nn.ReLU(), nn.Linear(4, 1)).double()
    options = {"features": Patch("all", np.ones(X.shape[1:])), "schema": X, "radius": 0.5}
    found = probe(network, X[:3], **options)
    asked = probe(network, X[:3], engine=paribus.Queries(2_000), **options).to_frame()
    assert set(found.to_frame()["guarantee"]) == {"exact"}
    for end in ("lowest", "highest"):
        np.testing.assert_allclose(found.to_frame()[end], asked[end], atol=0.01)
    reached = np.moveaxis(np.asarray(found.witness(0, "all").inputs), 2 - channels_first, 2)
    assert (reached >= VITALS.min(axis=(0, 1))).all()
    assert (reached <= VITALS.max(axis=(0, 1))).all()


def test_one_reading_moves_by_a_share_of_its_own_span():
    mask = np.zeros((12, 3))
    mask[11, 2] = 1
    line = probe(lambda X: X[:, 11, 2], VITALS, features=Patch("last", mask)).to_frame().iloc[0]
    span = Schema.infer(VITALS)["pixels[:, 2]"].span
    assert line.highest - line.lowest == pytest.approx(0.2 * span, rel=0.05)


@pytest.mark.parametrize("shape", [(30, 28, 28), (30, 3, 8, 8), (30, 8, 8, 3)])
def test_ordinary_pictures_have_one_scale(shape):
    pictures = RNG.random(shape)
    pictures[:, 0, 0] *= 0.5 if len(shape) == 3 else 1
    assert list(Schema.infer(pictures)) == ["pixels"]


def test_the_users_bounds_hold_for_all_channels_and_a_file_keeps_them(tmp_path):
    schema = Schema.infer(VITALS)
    (tmp_path / "s.toml").write_text(schema.to_toml())
    assert list(Schema.from_toml(tmp_path / "s.toml")) == list(schema)
    assert list(schema.edit("pixels", low=0, high=200)) == ["pixels"]
