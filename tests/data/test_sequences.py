"""Sequences of shape (rows, time, channels)."""

from pathlib import Path

import numpy as np
import pytest
import torch

import paribus

NAMES = ["pulse", "fever", "oxygen"]
X = np.random.default_rng(0).normal([80, 37, 0.95], [10, 0.5, 0.02], (40, 12, 3)).astype("f")


def late_fever(rows):
    return rows[:, 9:, 1].mean(axis=1)


class Recurrent(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer, self.last = kind(3, 4, batch_first=True), torch.nn.Linear(4, 1)

    def forward(self, rows):
        return self.last(self.layer(rows / 50)[0][:, -1])


@pytest.mark.parametrize("names", [NAMES, None])
def test_the_default_features_are_windows_of_each_channel(names):
    findings = paribus.probe(late_fever, paribus.Sequences(X, names) if names else X)
    summary, fever = findings.summary(), names[1] if names else "channel 1"
    assert len(summary) == 12
    assert summary.loc[summary["flat"] == 0, "feature"].tolist() == [f"{fever}[9:12]"]
    moved = np.ptp(findings.witness(0, f"{fever}[9:12]").inputs, axis=0)
    assert np.argwhere(moved).tolist() == [[9, 1], [10, 1], [11, 1]]
    assert moved.max() == pytest.approx(0.2 * np.ptp(np.percentile(X[:, :, 1], [1, 99])), 1e-3)
    assert "pixel" not in repr(findings)


@pytest.mark.parametrize(
    ("feature", "where"),
    [
        ("fever", np.s_[:, 1]),
        (2, np.s_[:, 2]),
        ("[-2:]", np.s_[10:]),
        ("pulse[1:3]", np.s_[1:3, 0]),
    ],
)
def test_a_window_is_written_as_a_slice(feature, where):
    findings = paribus.probe(
        lambda rows: rows.sum(axis=(1, 2)), paribus.Sequences(X, NAMES), features=feature
    )
    wanted = np.zeros((12, 3), dtype=bool)
    wanted[where] = True
    name = findings.summary()["feature"][0]
    assert np.array_equal(np.ptp(findings.witness(0, name).inputs, axis=0) > 0, wanted)


def test_some_rows_keep_their_channels():
    some = paribus.Sequences(X, NAMES)[1:3]
    findings = paribus.probe(late_fever, some, features="fever")
    assert len(some) == 2
    assert findings.to_frame()["prediction"].tolist() == pytest.approx(late_fever(X[1:3]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: paribus.Sequences(X, ["a", "b"]), "3 channels"),
        (lambda: paribus.Sequences(X[0]), "rows, time, channels"),
        (lambda: paribus.Sequences([X[0], X[1, :5]]), "padded to one length"),
        (
            lambda: paribus.probe(late_fever, paribus.Sequences(X, NAMES), features="fevr"),
            "'fever'",
        ),
        (lambda: paribus.probe(late_fever, X, features="[3:99]"), "within 12 steps"),
        (lambda: paribus.probe(late_fever, X, features="channel 1[3]"), "Write a slice"),
        (lambda: paribus.probe(late_fever, np.where(X.mean() < X, np.nan, X)), "sequences must"),
    ],
)
def test_what_does_not_fit_is_refused(make, message):
    with pytest.raises(paribus.InputError, match=message):
        make()


@pytest.mark.quick("LSTM")
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_a_recurrent_network_is_asked(kind):
    torch.manual_seed(0)
    network, rows = Recurrent(getattr(torch.nn, kind)), torch.tensor(X[:4])
    findings = paribus.probe(network, paribus.Sequences(rows, NAMES), features="pulse[6:]")
    assert not any("mix" in note or "alone" in note for note in findings.notes)
    witness = findings.witness(1, "pulse[6:]")
    assert network(witness.inputs)[:, 0].tolist() == pytest.approx(witness.outputs, abs=1e-6)
    assert witness.change != 0


@pytest.mark.slow
def test_a_sequence_is_drawn_over_time(tmp_path):
    findings = paribus.probe(late_fever, paribus.Sequences(X[:2], NAMES), schema=X)
    panels = findings.plot(0).axes
    assert [axes.get_ylabel() for axes in panels] == NAMES and panels[-1].get_xlabel() == "step"
    findings.report(tmp_path / "page.html")
    assert "The sequences that are moved most" in (tmp_path / "page.html").read_text()


def test_the_command_takes_channels_and_windows(cli):
    np.save("vitals.npy", X)
    Path("ward.py").write_text("def model(rows): return rows[:, 9:, 1].mean(axis=1)")
    rule = '[[rule]]\nfeature = "{}"\nexpect = "flat"\naccept = "sampled"\n'
    Path("rules.toml").write_text("version = 3\n" + rule.format("fever[:9]") + rule.format("fever"))
    cli(
        "check ward:model vitals.npy --channels pulse,fever,oxygen --rules rules.toml --save r.json"
    )
    assert paribus.load("r.json").to_frame()["status"].tolist() == ["passed", "failed"]
