"""Exact answers for a ReLU network, and certified bounds for smooth ones."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap
import torch
from captum.attr import IntegratedGradients
from torch import nn

import paribus
from benchmarks.setting import data, grid, probe
from benchmarks.timing import Peer, compare, met, seconds, table


class Attention(nn.Module):
    """Each feature is a token of 16 numbers."""

    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.slopes, self.places = (nn.Parameter(torch.randn(20, 16) / 2) for _ in range(2))
        block = nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu", batch_first=True)
        self.blocks, self.last = nn.TransformerEncoder(block, blocks), nn.Linear(16, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.last(self.blocks(x[:, :, None] * self.slopes + self.places).mean(dim=1))


def dense(activation: Callable[[], nn.Module], *widths: int) -> nn.Module:
    pairs = itertools.pairwise((20, *widths))
    hidden = (layer for pair in pairs for layer in (nn.Linear(*pair), activation()))
    return nn.Sequential(*hidden, nn.Linear(widths[-1], 1))


def trained(make: Callable[[], nn.Module] = lambda: dense(nn.ReLU, 128, 128)) -> nn.Module:
    X, y = (torch.from_numpy(each).float() for each in data(20_000))
    torch.manual_seed(0)
    module = make()
    optimiser = torch.optim.Adam(module.parameters())
    for _ in range(10):
        for rows in torch.randperm(len(X)).split(128):
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(
                module(X[rows])[:, 0], y[rows]
            ).backward()
            optimiser.step()
    return module.eval()


def network() -> None:
    module, X = trained(), data(20_000)[0][:5_000].astype(np.float32)
    probability = nn.Sequential(module, nn.Sigmoid())

    @torch.no_grad()
    def predict(rows: Any) -> Any:
        return probability(torch.as_tensor(rows, dtype=torch.float32))[:, 0].numpy()

    def ig(rows: Any) -> Any:
        method, inputs = IntegratedGradients(probability), torch.from_numpy(rows)
        return method.attribute(inputs, n_steps=50, internal_batch_size=40_000)

    def kernel_shap(rows: Any) -> Any:
        return shap.KernelExplainer(predict, X[:100]).shap_values(rows, nsamples=500, silent=True)

    peers = [
        Peer("the network itself", predict),
        Peer("20-point grid", grid(predict), None, 6),
        Peer("captum's IG, 50 steps", ig, None, 4),
        Peer("shap's `KernelExplainer`", kernel_shap, 50, 100),
    ]
    ours = probe(paribus.Model(module, returns="logits"))
    compare("ReLU network, 20-128-128-1, as probabilities", X, ours, peers)


def _bounded(name: str, make: Callable[[], nn.Module], rows: int) -> tuple[str, ...]:
    module, reference = trained(make), data(20_000)[0][:5_000].astype(np.float32)
    X = reference[:rows]
    ours = probe(paribus.Model(module, "logits"), schema=reference, engine="auto")

    @torch.no_grad()
    def predict(rows: Any) -> Any:
        return module(torch.as_tensor(rows, dtype=torch.float32))[:, 0].sigmoid().numpy()

    found = paribus.probe(paribus.Model(module, "logits"), X, schema=reference, n_jobs=1)
    lines, limit = found.to_frame(), found.tolerance + found.provenance["settings"]["rounding"]
    moves, bounds = lines[["rise", "fall"]].to_numpy(), lines[["error_bound"]].to_numpy()
    certified = ((moves > limit) | (moves + bounds <= limit)).all(axis=1).mean()
    own = seconds(partial(ours, X)) / rows
    ratio = own / (seconds(partial(grid(predict), reference[: max(rows, 200)])) / max(rows, 200))
    target = met("99%, 3", certified >= 0.99 and ratio <= 3) if name == "tanh, 128-128" else ""
    slack = f"{np.nanmedian(bounds) / found.tolerance:.2g}"
    return name, f"{rows:,}", f"{certified:.2%}", slack, f"{own * 1e3:,.2f}", f"{ratio:.1f}", target


def smooth() -> None:
    def normalised() -> nn.Module:
        return nn.Sequential(nn.LayerNorm(128), nn.GELU())

    networks = [
        ("tanh, 128-128", partial(dense, nn.Tanh, 128, 128), 5_000),
        ("GELU, 128-128", partial(dense, nn.GELU, 128, 128), 1_000),
        ("Layer norm and GELU, 128-128", partial(dense, normalised, 128, 128), 500),
        ("tanh, four layers of 256", partial(dense, nn.Tanh, *[256] * 4), 200),
        ("Attention, one block", partial(Attention, 1), 20),
        ("Attention, two blocks", partial(Attention, 2), 5),
    ]
    header = "Network", "Rows", "Certified", "Median bound, in tolerances", "ms per row"
    lines = (_bounded(*each) for each in networks)
    table("Smooth networks on 20 features", (*header, "Times the grid", "Target"), lines)
