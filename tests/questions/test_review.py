import hashlib
import html
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import paribus
from paribus import InputError, Rule
from paribus.models import registry
from paribus.questions.review import document

RULES = [Rule("Age", "flat", tolerance=1, name="kept"), Rule("Income", "flat", name="broken")]


@pytest.fixture(scope="module")
def setting(credit):
    X, y = credit[0][:300], credit[1][:300].to_numpy()
    small = {"num_leaves": 6, "verbose": -1, "n_jobs": 1}
    old, new = (LGBMClassifier(n_estimators=n, **small).fit(X, y) for n in (5, 20))
    return old, new, X.set_axis([f"A{at}" for at in range(len(X))])


@pytest.fixture(scope="module")
def reviewed(setting):
    old, new, X = setting
    return paribus.review(new, X, want="good", rules=RULES, previous=old, by="Age")


def test_a_review_holds_what_the_verbs_give(setting, reviewed):
    old, new, X = setting
    own = {
        "check": paribus.check(new, X, RULES),
        "compare": paribus.compare(old, new, X, want="good"),
        "probe": paribus.probe(new, X),
        "recourse": paribus.recourse(new, X, want="good", max_changes=3, margin=0.1),
        "reasons": paribus.reasons(new, X, want="good"),
    }
    for verb, result in own.items():
        pd.testing.assert_frame_equal(reviewed.results[verb].to_frame(), result.to_frame())
    first = reviewed.to_frame().iloc[0]
    broken, flips = own["check"].to_frame().iloc[1], own["check"].violations("broken")["flips"]
    assert first["status"] == "failed"
    assert first["finding"].startswith(
        f'"broken" is broken for {broken.violations} of {broken.rows}'
    )
    assert f"by up to {broken.worst:.3g} in" in first["finding"]
    assert f"changes the decision for {flips.sum()} of them" in first["finding"]
    assert not reviewed.passed


def test_the_model_is_read_once_for_all_the_verbs(setting, monkeypatch):
    _, new, X = setting
    adapter, readings = registry.adapt(new), []
    monkeypatch.setattr(
        adapter, "read", lambda rows, read=adapter.read: readings.append(1) or read(rows)
    )
    paribus.review(adapter, X[:40], want="good", rules=RULES, schema=X)
    assert len(readings) == 1


@pytest.mark.slow
def test_a_rule_means_the_same_whatever_is_wanted(setting):
    _, new, X = setting
    rule = Rule("Income", "never-decreases")
    found = paribus.review(new, X, want="bad", rules=rule).results["check"].to_frame()
    pd.testing.assert_frame_equal(found, paribus.check(new, X, rule).to_frame())


@pytest.mark.slow
@pytest.mark.parametrize("way", ["saved", pytest.param("pickled", marks=pytest.mark.slow)])
def test_the_document_is_whole_also_without_the_model(setting, reviewed, tmp_path, way):
    reviewed.save(tmp_path / "whole.json")
    stored = pickle.loads(pickle.dumps(reviewed))
    (stored if way == "pickled" else paribus.load(tmp_path / "whole.json")).report(
        tmp_path / "r.html"
    )
    text = html.unescape((tmp_path / "r.html").read_text())
    assert re.findall("<h2>(.*)</h2>", text) == [
        *("Rules", "Groups", "Stability near the rows", "Comparison with the previous model"),
        *("Recourse", "Reasons for refusals", "Each feature's effect", "Can SHAP be trusted here?"),
        *("What was not proved", "Sign-off", "What was tested"),
    ]
    assert all(f"{each} Age</h3>" in text for each in ("By", "Rules by", "Reasons by"))
    assert all(part in text for part in ("Response curves", "worst case of each broken rule"))
    assert all(f"({label})" in text for label in setting[2].index)
    for verb, result in reviewed.results.items():
        file = tmp_path / f"r.{verb}.parquet"
        assert hashlib.sha256(file.read_bytes()).hexdigest() in text
        pd.testing.assert_frame_equal(paribus.load(file).to_frame(), result.to_frame())


@pytest.mark.slow
def test_what_was_only_sampled_is_said_on_the_first_screen(setting, tmp_path):
    X = setting[2][["Amount", "Price"]][:100] + 0.5
    found = paribus.review(
        lambda X: X["Amount"] / X["Price"],
        X,
        want=paribus.Below(0.5),
        rules=Rule("Amount", "never-decreases"),
    )
    assert found.to_frame()["status"][0] == "undecided"
    assert "Not everything is proved" in str(found)
    found.report(tmp_path / "r.html")
    last = (tmp_path / "r.html").read_text().partition("<h2>What was not proved")[2]
    assert all(words in last for words in ("is not proved", "only sampled", "missed the best"))


def test_a_bad_group_is_refused_before_any_work(setting):
    with pytest.raises(InputError, match="Did you mean 'Age'"):
        paribus.review(*setting[1:], want="good", by="Agee", rules=Rule("nothing", "flat"))


@pytest.mark.slow
def test_the_command_names_its_files_and_fails_as_check_does(cli, setting, tmp_path):
    old, new, X = setting
    old.booster_.save_model("old.txt")
    new.booster_.save_model("new.txt")
    X.to_csv("rows.csv", index=False)
    (tmp_path / "rules.toml").write_text('version = 2\n[[rule]]\nfeature = "Age"\nexpect = "flat"')
    done = cli("review new.txt rows.csv --want above:0.5 --rules rules.toml --previous old.txt")
    assert done.status == 1, done.err
    assert done.out.startswith("Review of new.txt\n\nFAILED: 1 of 1 rule")
    text = (tmp_path / "review.html").read_text()
    for name in ("old.txt", "new.txt", "rows.csv", "rules.toml"):
        assert (
            f"{name}, SHA-256 {hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()}" in text
        )
    X.to_parquet("review.probe.parquet")
    assert "overwrite" in cli("review new.txt review.probe.parquet --want above:0.5").err


@pytest.fixture
def small(reviewed, monkeypatch):
    """A review whose document is quick to make."""
    monkeypatch.setattr(document, "_chapters", lambda *_: [])
    return reviewed


def contents(folder):
    return {each.name: each.is_file() and each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize("kind", ["text", "result", "of another review"])
def test_only_the_files_of_an_earlier_review_are_replaced(small, tmp_path, kind):
    taken = tmp_path / "q3.reasons.parquet"
    if kind == "text":
        taken.write_text("mine")
    elif kind == "result":
        small.results["reasons"].save(taken)
    else:
        small.report(tmp_path / "q3.htm")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="no part of an earlier review"):
        small.report(tmp_path / "q3.html")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("step", [pytest.param("write", marks=pytest.mark.slow), "rename"])
def test_a_review_is_replaced_whole_or_not_at_all(small, tmp_path, monkeypatch, step):
    small.report(page := tmp_path / "r.html")
    before = contents(tmp_path)
    parts = {verb: part for verb, part in small.results.items() if verb != "compare"}
    shorter = type(small)._of(parts, small.provenance)
    method = "write_text" if step == "write" else "replace"
    real = getattr(Path, method)

    def full(path, *arguments, **keys):
        if path.name == page.name and path != page:
            raise OSError(28, "No space left on device")
        return real(path, *arguments, **keys)

    with monkeypatch.context() as patched:
        patched.setattr(Path, method, full)
        with pytest.raises(InputError, match=r"r\.html: No space left"):
            shorter.report(page)
    assert contents(tmp_path) == before
    shorter.report(page)
    assert set(contents(tmp_path)) == set(before) - {"r.compare.parquet"}
    for file in tmp_path.glob("*.parquet"):
        assert hashlib.sha256(file.read_bytes()).hexdigest() in page.read_text()
