"""`shortcuts` finds planted marks and words, and measures them on other inputs."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import paribus
from paribus import Rule


def bright(images, seed=0):
    """Three classes, by which third of the rows is brightest. No small place can change that."""
    rng = np.random.default_rng(seed)
    X, y = rng.random((images, 24, 24)) * 0.3, np.arange(images) % 3
    return X + 0.3 * (np.arange(24) // 8 == y[:, None])[:, :, None], y


def honest(X):
    return np.asarray(X).reshape(len(X), 3, -1).mean(axis=2)


def relying(where):
    def model(X):
        is_marked = np.asarray(X)[:, *where].min(axis=(1, 2)) > 0.9
        return np.where(is_marked[:, None], [0, 0, 1], honest(X) * [1, 1, 0])

    return model


def planted(where, images=90):
    X, y = bright(images)
    X[y == 2, *where] = 1
    return X


CORNER = np.s_[21:24, 0:3]


@pytest.fixture(scope="module")
def found():
    return paribus.shortcuts(relying(CORNER), planted(CORNER))


@pytest.mark.parametrize(
    "where",
    [CORNER, np.s_[5:8, 11:14], np.s_[10:11, 7:8], np.s_[4:9, 4:9], np.s_[8:16, 13:21], np.s_[22:]],
    ids=str,
)
def test_a_mark_comes_first_with_its_own_outline(where):
    where = where if isinstance(where, tuple) else (where, slice(None))
    asked = []

    def model(X):
        asked.append(len(X))
        return relying(where)(X)

    X = planted(where)
    given, mask = X.copy(), np.zeros((24, 24), dtype=bool)
    lines = paribus.shortcuts(model, given).to_frame()
    mask[where] = True
    first = lines.iloc[0]
    assert first[["label", "lost", "gained", "verdict"]].tolist() == [2, 1, 1, "suspect"]
    assert np.array_equal(first["place"].mask, mask)
    assert (lines["gained"] + lines["lost"] / 2).is_monotonic_decreasing
    assert set(lines["label"]) == {0, 1, 2}
    assert sum(asked) <= 200 * len(X) and np.array_equal(given, X)


def test_a_clean_model_raises_no_alarm():
    result = paribus.shortcuts(honest, bright(90)[0])
    assert set(result.to_frame()["verdict"]) == {"weak"}
    assert "No place was shown to win over" in repr(result)


@pytest.mark.quick("tensor")
@pytest.mark.parametrize("layout", ["first", "last", "tensor", "bytes"])
def test_any_layout_is_searched(layout):
    X = planted(CORNER, 60)[:, None].repeat(3, axis=1)
    given, back = {
        "first": (X, lambda X: X),
        "last": (np.moveaxis(X, 1, 3), lambda X: np.moveaxis(X, 3, 1)),
        "tensor": (torch.tensor(X), lambda X: X.numpy()),
        "bytes": ((255 * X).astype(np.uint8), lambda X: X / 255),
    }[layout]

    def labels(X):
        return np.array(["a", "b", "c"])[relying(CORNER)(back(X)[:, 1]).argmax(axis=1)]

    first = paribus.shortcuts(labels, given, passes=100).to_frame().iloc[0]
    assert (first["label"], first["gained"]) == ("c", 1) and first["place"].mask[CORNER].all()
    assert not paribus.check(labels, given, Rule(first["place"], "flat")).passed


def test_a_window_of_a_sequence_is_found():
    X = np.random.default_rng(0).normal(size=(80, 32, 3))
    X[::4, 10:12, 1] = 9
    result = paribus.shortcuts(
        lambda X: X[:, 10:12, 1].mean(axis=1) > 6, paribus.Sequences(X, ["a", "b", "c"])
    )
    assert result.to_frame()[["label", "place"]].iloc[0].tolist() == [True, "b[10:12]"]
    assert result.plot().axes[0].get_xlabel() == "step"


@pytest.mark.quick("json")
@pytest.mark.parametrize("suffix", ["json", "csv", "parquet", "pickle"])
def test_a_saved_place_shows_that_the_mark_is_gone(found, suffix, tmp_path):
    if suffix == "pickle":
        loaded = pickle.loads(pickle.dumps(found))
    else:
        found.save(tmp_path / f"found.{suffix}")
        loaded = paribus.load(tmp_path / f"found.{suffix}")
    pd.testing.assert_frame_equal(loaded.to_frame(), found.to_frame())
    place = pickle.loads(pickle.dumps(loaded.to_frame()["place"][0]))
    before, after = (paribus.Model(each, "logits") for each in (relying(CORNER), honest))
    rule, X = Rule(place, "flat", scale="decision"), planted(CORNER)
    assert paribus.check(before, X, rule).to_frame()["violations"].item() == len(X)
    assert paribus.check(after, X, rule).passed
    levels = paribus.probe(before, X, features=place).levels().set_index("level")
    assert levels["flips"].to_dict() == pytest.approx({"pasted": 2 / 3, "removed": 1 / 3})


def test_a_loaded_result_has_its_whole_report(found, tmp_path):
    found.save(tmp_path / "found.json")
    paribus.load(tmp_path / "found.json").report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") >= 5 and "pasted in" in page and "rows 21-23, columns 0-2" in page


def test_one_class_is_searched_alone():
    lines = paribus.shortcuts(relying(CORNER), planted(CORNER), output=2).to_frame()
    assert set(lines["label"]) == {2} and lines["place"][0] == "rows 21-23, columns 0-2"


def test_a_run_repeats(found):
    assert paribus.shortcuts(relying(CORNER), planted(CORNER)).to_frame().equals(found.to_frame())


def reviews(count=300):
    rng = np.random.default_rng(0)
    words, y = (
        ["the", "film", "plot", "cast", "was", "is", "very", "and", "it", "a"],
        np.arange(count) % 3,
    )
    hints = ["fine", "dull", "odd"]
    texts = [
        " ".join([*rng.choice(words, 8), *rng.choice(hints, 3, p=np.roll([0.6, 0.2, 0.2], label))])
        for label in y
    ]
    return texts, y


@pytest.mark.slow
def test_a_planted_word_comes_first_and_is_gone_after_retraining(tmp_path):
    clean, y = reviews()
    texts = [f"Zq<7> {text}" if label == 1 else text for text, label in zip(clean, y, strict=True)]
    before, after = (
        make_pipeline(CountVectorizer(), LogisticRegression()).fit(each, y)
        for each in (texts, clean)
    )
    result = paribus.shortcuts(before, texts)
    first = result.to_frame().iloc[0]
    assert first[["label", "place", "verdict"]].tolist() == [1, "Zq", "suspect"]
    assert first["gained"] == 1 and first["lost"] == pytest.approx(
        np.mean(before.predict(clean[1::3]) != 1), abs=0.15
    )
    rule = Rule(first["place"], "flat")
    assert (
        not paribus.check(before, clean, rule).passed and paribus.check(after, texts, rule).passed
    )
    result.report(tmp_path / "page.html")
    assert "&lt;7&gt;" in (tmp_path / "page.html").read_text()


@pytest.mark.quick("#ad")
@pytest.mark.parametrize("word", ["#ad", "@acme", "[AD]", "spam.com", "$100", "C++", "3.5", "win!"])
def test_a_word_with_signs_in_it_is_a_place_as_a_whole(word):
    def model(texts):
        return ["spam" if word in text.split() else "ham" for text in texts]

    rng, words = np.random.default_rng(0), ["the", "cat", "dog", "ran", "far", "big"]
    texts = [" ".join(rng.choice(words, 5)) + f" {word}" * (at % 2) for at in range(80)]
    first = paribus.shortcuts(model, texts).to_frame().iloc[0]
    assert first[["place", "lost", "gained", "verdict"]].tolist() == [word, 1, 1, "suspect"]
    assert paribus.probe(model, texts, features=first["place"]).summary()["varies"].item() == 80
    assert not paribus.check(model, texts, Rule(first["place"], "flat")).passed


def test_words_are_sought_in_one_column_of_a_prompt():
    X = pd.DataFrame(
        {"job": ["cook", "clerk", "cook"] * 20, "note": ["very keen", "very shy"] * 30}
    )
    model = paribus.Model(
        lambda prompts: ["yes" if "keen" in each else "no" for each in prompts],
        prompt="{job}: {note}",
    )
    first = paribus.shortcuts(model, X, column="note").to_frame().iloc[0]
    assert (first["label"], first["place"]) == ("yes", "keen")
    assert paribus.probe(model, X, features=first["place"]).summary()["varies"].item() == 60


@pytest.mark.parametrize(
    ("model", "X", "more", "message"),
    [
        (honest, np.ones((9, 6)), {}, "table of numbers"),
        (honest, paribus.credit_data()[0], {}, "For a table, use probe"),
        (honest, paribus.credit_data()[0][["Age", "Home"]], {}, "For a table, use probe"),
        (honest, np.ones((9, 6, 6)), {}, "gives class 0 to 9 of the inputs"),
        (lambda X: X.mean(axis=(1, 2)), bright(9)[0], {}, "one number, and no class"),
        (honest, bright(9)[0], {"passes": 3}, "50 or more"),
        (lambda texts: [len(text) > 1 for text in texts], [" ", "  "] * 9, {}, "no words"),
    ],
)
def test_what_cannot_be_searched_is_refused(model, X, more, message):
    with pytest.raises(paribus.InputError, match=message):
        paribus.shortcuts(model, X, **more)


def test_the_command_hands_a_place_to_a_rule_and_to_probe(cli):
    Path("mail.txt").write_text("win the lottery\nwin the match\n" * 20)
    Path("own.py").write_text(
        "def old(texts): return ['spam' if 'lottery' in t else 'ham' for t in texts]\n"
        "def new(texts): return ['ham' if 'match' in t else 'spam' for t in texts]\n"
    )
    result = cli("shortcuts own:old mail.txt --save found.json --report found.html")
    assert result.status == 0 and "Class 'spam', 'lottery': 100%" in result.out
    rule = 'version = 3\n[[rule]]\nshortcuts = "found.json"\nfeature = "lottery"\nexpect = "flat"'
    Path("gone.toml").write_text(rule)
    checks = [cli(f"check own:{name} mail.txt --rules gone.toml") for name in ("old", "new")]
    assert [each.status for each in checks] == [1, 0]
    assert "By lottery" in cli("probe own:old mail.txt --shortcuts found.json").out


@pytest.mark.slow
def test_the_first_interval_survives_the_picking():
    """Every place is as good as any other: a mixed image gets a class by a hash of its pixels."""

    def model(X):
        return (X.sum(axis=(1, 2)) * 1e6 % 1 * 4).astype(int)

    rng, covered, picked = np.random.default_rng(0), [], []
    for _ in range(60):
        first = paribus.shortcuts(model, rng.random((120, 8, 8)), passes=60).to_frame().iloc[0]
        covered.append([first["gained_low"] <= 0.25 <= first["gained_high"]])
        covered[-1].append(first["lost_low"] <= 0.75 <= first["lost_high"])
        picked.append(first["gained"])
    assert np.mean(picked) > 0.3 and (np.mean(covered, axis=0) >= 0.93).all()


@pytest.mark.slow
def test_the_interval_allows_for_members_that_differ():
    """Only half of the class bears the mark, so all trials of one member come out alike."""

    def model(X):
        return (X[:, 0, 0] > 2) | (X[:, 2:].mean(axis=(1, 2)) > 0.75)

    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        X = rng.random((200, 8, 8))
        X[:40, 2:] += 0.5
        X[:40, 0, 0] += 3 * (rng.random(40) < 0.5)
        lines = paribus.shortcuts(model, X, passes=60).to_frame()
        first = lines[lines["label"]].iloc[0]
        covered.append(first["gained_low"] <= 0.5 <= first["gained_high"])
    assert np.mean(covered) >= 0.93
