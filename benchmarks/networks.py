"""Exact answers for a ReLU network."""

from typing import Any

import numpy as np
import shap
import torch
from captum.attr import IntegratedGradients
from torch import nn

import paribus
from benchmarks.setting import data, grid, probe
from benchmarks.timing import Peer, compare


def trained() -> nn.Module:
    X, y = (torch.from_numpy(each).float() for each in data(20_000))
    torch.manual_seed(0)
    hidden = nn.Linear(20, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    module = nn.Sequential(*hidden, nn.Linear(128, 1))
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
        Peer("20-point grid", grid(predict), None, 3),
        Peer("captum's IG, 50 steps", ig, None, 4),
        Peer("shap's `KernelExplainer`", kernel_shap, 50, 100),
    ]
    ours = probe(paribus.Model(module, returns="logits"))
    compare("ReLU network, 20-128-128-1, as probabilities", X, ours, peers)
