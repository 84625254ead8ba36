"""Small versions of the experiments."""

import functools
import hashlib
import http.server
import tarfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import paribus
from paribus.experiments import plantings, shortcuts, sources, training
from paribus.experiments.datasets import load_dataset


@pytest.mark.slow
def test_no_test_beats_a_coin_while_queries_are_perfect(cli):
    assert cli("reproduce theorem --models 3 --save out").status == 0
    scores = pd.read_csv("out/scores.csv")
    total = (scores["sensitivity"] + scores["specificity"]).groupby(scores["method"]).max()
    assert total.to_dict() == pytest.approx({"shap": 1, "ig": 1, "queries": 2})
    assert len(list(Path("out").glob("*.png"))) == 3


@pytest.mark.slow
def test_a_test_of_ones_own_is_a_coin_too():
    table = paribus.theorem(lambda a: 1 / (1 + np.exp(-a)), models=2).query("method != 'queries'")
    np.testing.assert_allclose(table["sensitivity"] + table["specificity"], 1)


@pytest.mark.slow
def test_brute_force(cli):
    assert cli("reproduce brute-force --save out").status == 0
    scores = pd.read_csv("out/scores.csv")
    np.testing.assert_allclose(scores["simulated"], scores["stated"], atol=0.035)


@pytest.mark.slow
def test_a_table_under_both_protocols_and_again_from_what_was_kept(cli, data_dir, monkeypatch):
    line = f"reproduce wine --models 1 --examples 6 --data-dir {data_dir} --save out"
    first = cli(line)
    assert first.status == 0, first.err
    scores = pd.read_csv("out/scores.csv").set_index(["protocol", "task", "method"])["auc"]
    assert len(scores["paper"]) == 12
    assert scores["paribus", "recourse", "queries_20"].item() == 1
    assert pd.read_csv("out/networks.csv")["test_accuracy"].item() > 0.9
    monkeypatch.delattr(training, "_epoch")
    assert cli(line).out == first.out


@pytest.mark.slow
def test_training_that_is_interrupted_ends_as_it_would_have(data_dir, tmp_path, monkeypatch):
    data, epoch, calls = load_dataset("wine", data_dir), training._epoch, iter(range(7))
    unbroken = training.trained("wine", data, 0, tmp_path / "a", False)
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(training, "_epoch", lambda *given: (next(calls), epoch(*given)))
        training.trained("wine", data, 0, tmp_path / "b", False)
    resumed = training.trained("wine", data, 0, tmp_path / "b", False)
    assert all(map(torch.equal, unbroken.parameters(), resumed.parameters()))


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        *[("wine-quality", 4_898), ("credit-approval", 653), ("chess", 28_056), ("ecoli", 336)],
        *[("abalone", 4_177), ("mnist", 70_000)],
    ],
)
def test_each_data_set_is_read_whole(data_dir, name, rows):
    data = load_dataset(name, data_dir)
    assert len(data.train) + len(data.test) == rows


def write_cifar(folder):
    (folder / "cifar-10-batches-bin").mkdir(parents=True)
    for number, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        records = np.random.default_rng(number).integers(0, 256, (4, 3_073), dtype=np.uint8)
        records[:, 0] = [0, 3, 7, 9]
        records.tofile(folder / f"cifar-10-batches-bin/{name}.bin")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cifar-10", "watermark"])
def test_the_image_experiments_with_a_small_network(cli, tmp_path, monkeypatch, name):
    write_cifar(tmp_path / "data")
    nn = torch.nn
    small = training.Recipe(lambda _: [nn.Conv2d(3, 4, 8, 8), nn.ReLU(), nn.Flatten()], 64, 2, 8)
    monkeypatch.setitem(training.RECIPES, "cifar-10", small)
    run = cli(f"reproduce {name} --models 1 --examples 2 --data-dir data --save out")
    assert run.status == 0, run.err
    assert {"shap", "ig_zero", "lime", "queries_20"} < set(pd.read_csv("out/scores.csv")["method"])


@pytest.mark.slow
def test_planted_marks_with_one_network_of_each_kind(cli, data_dir, monkeypatch):
    monkeypatch.setattr(plantings, "IMAGE_MARKS", plantings.IMAGE_MARKS[2:3])
    monkeypatch.setattr(plantings, "WORD_MARKS", plantings.WORD_MARKS[:1])
    monkeypatch.setattr(shortcuts, "_CLEAN_MODELS", 1)
    monkeypatch.setattr(shortcuts, "_IMAGE_SETS", ("mnist",))
    run = cli(f"reproduce shortcuts --examples 2 --data-dir {data_dir} --save out")
    assert run.status == 0, run.err
    scores = pd.read_csv("out/scores.csv").set_index(["method", "data"])
    assert len(scores) == 6 and scores["first_in_class"]["shortcuts"].tolist() == [1, 1]
    assert scores["false_alarms"]["shortcuts", "mnist"] == 0


def test_downloads_are_checked_and_cached(tmp_path, monkeypatch):
    write_cifar(tmp_path)
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "cifar-10-batches-bin", "cifar-10-batches-bin")
    checksum = hashlib.sha256((tmp_path / "a.tar.gz").read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setattr(sources.pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.tar.gz"
        monkeypatch.setitem(sources.SOURCES, "cifar-10-batches-bin", sources.Source(url, "0" * 64))
        with pytest.raises(paribus.InputError, match=r"Download http.*then pass --data-dir"):
            load_dataset("cifar-10", None)
        monkeypatch.setitem(sources.SOURCES, "cifar-10-batches-bin", sources.Source(url, checksum))
        assert load_dataset("cifar-10", None).train.shape == (20, 3, 32, 32)
        server.shutdown()
    assert load_dataset("cifar-10", None).test_labels.tolist() == [0, 3, 7, 9]


def test_a_missing_file_is_named_with_its_place(cli):
    run = cli("reproduce wine --data-dir data --save out")
    assert run.status == 2
    assert "save it as data/uci/wine.data" in run.err
