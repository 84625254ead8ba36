"""The paper's networks, and seeded training that keeps what it has trained."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from paribus.experiments.datasets import Dataset
from paribus.files.atomic import make_folder, replacing
from paribus.report.progress import track

Layers = list[nn.Module]


@dataclass(frozen=True)
class Recipe:
    """`hidden` makes every layer but the last, which is dense and takes `width` units.

    The learning rate halves at each of the last `cooling` epochs.
    """

    hidden: Callable[[int], Layers]
    width: int
    epochs: int
    batch: int
    cooling: int = 0


def _dense(*widths: int) -> Layers:
    pairs = zip(widths, widths[1:], strict=False)  # noqa: RUF007
    return [layer for a, b in pairs for layer in (nn.Linear(a, b), nn.ReLU())]


def _linear_first(*widths: int, dropout: float = 0.2) -> Callable[[int], Layers]:
    return lambda inputs: [nn.Linear(inputs, widths[0]), *_dense(*widths), nn.Dropout(dropout)]


def _abalone(inputs: int) -> Layers:
    first = [*_dense(inputs, 256), nn.BatchNorm1d(256)]
    return [*first, *_dense(256, 256), nn.Dropout(0.3), nn.BatchNorm1d(256)]


def _digits(channels: int) -> Layers:
    # Pooling before the ReLU is the same function as pooling after it, and a quarter of the work.
    first = [nn.Conv2d(channels, 32, 3), nn.MaxPool2d(2), nn.ReLU()]
    second = [nn.Conv2d(32, 64, 3), nn.MaxPool2d(2), nn.ReLU()]
    return [*first, *second, nn.Flatten(), nn.Dropout(0.5)]


def _photos(channels: int) -> Layers:
    layers: Layers = []
    for before, after in ((channels, 32), (32, 64), (64, 128)):
        first, second = (nn.Conv2d(inputs, after, 3, padding=1) for inputs in (before, after))
        for convolution in (first, second):
            nn.init.kaiming_uniform_(convolution.weight, nonlinearity="relu")
        layers += [first, nn.ReLU(), second, nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.2)]
    return [*layers, nn.Flatten(), *_dense(2_048, 128)]


def _small(channels: int) -> Layers:
    first = [nn.Conv2d(channels, 8, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    return [*first, nn.Conv2d(8, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()]


RECIPES = {
    "wine-quality": Recipe(lambda inputs: _dense(inputs, 128, 64), 64, 50, 64),
    "wine": Recipe(_linear_first(12, 24, 8), 8, 50, 16),
    "credit-approval": Recipe(_linear_first(256, 256, 128), 128, 50, 64),
    "chess": Recipe(_linear_first(256, 128, 64), 64, 20, 128),
    "ecoli": Recipe(_linear_first(12, 24, dropout=0), 24, 100, 32),
    "abalone": Recipe(_abalone, 256, 20, 64),
    "mnist": Recipe(_digits, 1_600, 10, 128),
    "fashion-mnist": Recipe(_digits, 1_600, 10, 128),
    "cifar-10": Recipe(_photos, 128, 8, 64, cooling=3),
    # Not the paper's. The experiment on shortcuts trains many, and each must take seconds.
    "small-mnist": Recipe(_small, 16 * 7 * 7, 2, 32),
    "small-cifar-10": Recipe(_small, 16 * 8 * 8, 3, 32),
    "small-texts": Recipe(lambda inputs: _dense(inputs, 16), 16, 10, 32),
}


def trained(name: str, data: Dataset, seed: int, folder: Path, progress: bool) -> nn.Module:
    """The network for this data and seed. It is kept in `folder` after every epoch."""
    recipe = RECIPES[name]
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    make_folder(folder)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        last = nn.Linear(recipe.width, data.classes if data.classes > 2 else 1)
        network = nn.Sequential(*recipe.hidden(data.train.shape[1]), last).to(device)
        if data.is_vision:
            network = network.to(memory_format=torch.channels_last)
        key = repr((data.digest(), network, recipe.epochs, recipe.batch, recipe.cooling)).encode()
        path = folder / f"{name}-{seed}-{hashlib.sha256(key).hexdigest()[:12]}.pt"
        optimiser = torch.optim.Adam(network.parameters())
        done = 0
        if path.exists():
            kept = torch.load(path, map_location=device, weights_only=True)
            network.load_state_dict(kept["network"])
            optimiser.load_state_dict(kept["optimiser"])
            done = kept["epochs"]
        epochs = range(done + 1, recipe.epochs + 1)
        for epoch in track(epochs, len(epochs), f"Training {name} {seed}", progress):
            torch.manual_seed(seed * 1_000 + epoch)  # A resumed run repeats an unbroken one.
            halvings = max(0, epoch + recipe.cooling - recipe.epochs)
            optimiser.param_groups[0]["lr"] = 1e-3 / 2**halvings
            _epoch(network, optimiser, data, recipe.batch, device)
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            with replacing(path) as partial:
                torch.save({**state, "epochs": epoch}, partial)
    return network.eval()


def _epoch(
    network: nn.Module, optimiser: torch.optim.Adam, data: Dataset, batch: int, device: torch.device
) -> None:
    X, y = torch.from_numpy(data.train), torch.from_numpy(data.train_labels)
    network.train()
    for rows in torch.randperm(len(X)).split(batch):
        if len(rows) == 1:  # Batch norm can't train on a single row.
            continue
        scores, wanted = network(X[rows].to(device)), y[rows].to(device)
        if data.classes > 2:
            loss = nn.functional.cross_entropy(scores, wanted)
        elif data.classes == 2:
            loss = nn.functional.binary_cross_entropy_with_logits(scores[:, 0], wanted.float())
        else:
            loss = nn.functional.mse_loss(scores[:, 0], wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def quality(network: nn.Module, data: Dataset) -> tuple[str, float]:
    """The test accuracy, or R squared for a regression."""
    device = next(network.parameters()).device
    with torch.no_grad():
        parts = [network(part.to(device)) for part in torch.from_numpy(data.test).split(500)]
    scores = torch.cat(parts).cpu().numpy()
    if not data.classes:
        error = ((scores[:, 0] - data.test_labels) ** 2).mean()
        return "r2", float(1 - error / data.test_labels.var())
    decided = scores.argmax(axis=1) if data.classes > 2 else scores[:, 0] > 0
    return "accuracy", float((decided == data.test_labels).mean())
