"""The paper's data sets, prepared as its protocol says."""

import gzip
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.errors import InputError, first_line
from paribus.experiments.sources import locate


@dataclass(frozen=True)
class Dataset:
    """Standardised tables, or channels-first images in [0, 1]. `classes` is 0 for regression.

    A table's first `ordered` columns are the ones that are asked about; the rest are one-hot.
    """

    train: Array
    train_labels: Array
    test: Array
    test_labels: Array
    classes: int
    ordered: int = 0

    @property
    def is_vision(self) -> bool:
        return self.train.ndim > 2

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in (self.train, self.train_labels, self.test, self.test_labels):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _table(features: pd.DataFrame, target: pd.Series, regression: bool = False) -> Dataset:
    ordered = features.select_dtypes("number")
    others = features.drop(columns=ordered.columns)
    parts = [ordered, pd.get_dummies(others)] if len(others.columns) else [ordered]
    X = pd.concat(parts, axis=1).to_numpy(dtype=np.float64, copy=True)
    y = target.to_numpy(np.float32) if regression else pd.factorize(target, sort=True)[0]
    test, train = np.split(np.random.default_rng(0).permutation(len(X)), [len(X) // 5])
    width = ordered.shape[1]
    deviation = X[train, :width].std(axis=0)
    X[:, :width] = (X[:, :width] - X[train, :width].mean(axis=0)) / np.where(
        deviation, deviation, 1
    )
    X = X.astype(np.float32)
    return Dataset(X[train], y[train], X[test], y[test], 0 if regression else y.max() + 1, width)


def _wine_quality(folder: Path | None) -> Dataset:
    frame = pd.read_csv(locate("uci/winequality-white.csv", folder), sep=";")
    return _table(frame.drop(columns="quality"), frame["quality"], regression=True)


def _wine(folder: Path | None) -> Dataset:
    frame = pd.read_csv(locate("uci/wine.data", folder), header=None)
    return _table(frame.iloc[:, 1:], frame[0])


def _credit_approval(folder: Path | None) -> Dataset:
    frame = pd.read_csv(locate("uci/crx.data", folder), header=None, na_values="?").dropna()
    return _table(frame.iloc[:, :15], frame[15])


def _chess(folder: Path | None) -> Dataset:
    frame = pd.read_csv(locate("uci/krkopt.data", folder), header=None)
    for file in (0, 2, 4):
        frame[file] = frame[file].map("abcdefgh".index)
    return _table(frame.iloc[:, :6], frame[6] != "draw")


def _ecoli(folder: Path | None) -> Dataset:
    frame = pd.read_csv(locate("uci/ecoli.data", folder), header=None, sep=r"\s+")
    return _table(frame.iloc[:, 1:8], frame[8])


def _abalone(folder: Path | None) -> Dataset:
    frame = pd.read_csv(locate("uci/abalone.data", folder), header=None)
    return _table(frame.iloc[:, :8], frame[8], regression=True)


def _idx(name: str, folder: Path | None) -> Dataset:
    arrays = []
    for part in ("train", "t10k"):
        images, labels = (
            gzip.decompress(locate(f"{name}/{part}-{kind}-ubyte.gz", folder).read_bytes())
            for kind in ("images-idx3", "labels-idx1")
        )
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(len(labels) - 8, 1, 28, 28)
        arrays += [pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8).astype(int)]
    return Dataset(arrays[0], arrays[1], arrays[2], arrays[3], 10)


def _cifar(folder: Path | None) -> Dataset:
    place, arrays = locate("cifar-10-batches-bin", folder), []
    for names in ([f"data_batch_{number}.bin" for number in range(1, 6)], ["test_batch.bin"]):
        batches = [np.fromfile(place / name, np.uint8).reshape(-1, 3_073) for name in names]
        records = np.concatenate(batches)
        pixels = records[:, 1:].reshape(-1, 3, 32, 32)
        arrays += [pixels / np.float32(255), records[:, 0].astype(int)]
    return Dataset(arrays[0], arrays[1], arrays[2], arrays[3], 10)


_LOADERS: dict[str, Callable[[Path | None], Dataset]] = {
    "wine-quality": _wine_quality,
    "wine": _wine,
    "credit-approval": _credit_approval,
    "chess": _chess,
    "ecoli": _ecoli,
    "abalone": _abalone,
    "mnist": partial(_idx, "mnist"),
    "fashion-mnist": partial(_idx, "fashion-mnist"),
    "cifar-10": _cifar,
}


def load_dataset(name: str, folder: Path | None) -> Dataset:
    try:
        return _LOADERS[name](folder)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise InputError(
            f"The files of {name} are damaged or incomplete ({first_line(error)}). "
            "Fetch them again from their publisher."
        ) from error
