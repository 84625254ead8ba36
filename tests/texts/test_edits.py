"""Edits of texts, for functions and scikit-learn's pipelines."""

from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import paribus
from paribus import Delete, InputError, Insert, Rule, Swap, check, probe

GENDER = Swap("gender", [["he", "his"], ["she", "her"]])
EDITS = [GENDER, Insert("logo", "Sent by phone."), Delete("negation", "not")]
TEXTS = ["He liked his film.", "She did not like it.", "The theme is thin.", "He liked his film."]


def model():
    texts = ["he liked it", "she did not like it", "his film by phone", "her theme"]
    return make_pipeline(CountVectorizer(), LogisticRegression(C=9)).fit(texts, list("abab"))


def versions(edit, text):
    seen = set()
    probe(lambda texts: seen.update(texts) or np.zeros(len(texts)), [text], features=edit)
    return seen - {text}


@pytest.mark.filterwarnings("ignore:No text holds")
@pytest.mark.parametrize(
    ("edit", "text", "wanted"),
    [
        (GENDER, "He said HIS line; he's the hero.", ["She said HER line; she's the hero."]),
        (GENDER, "he met her", ["he met his", "she met her", "she met his"]),
        (GENDER, "the shed, she_1, he\u0301", []),
        (Swap("g", {"he": "she", "him": "her", "his": "her"}), "His, him", ["Her, her"]),
        (Swap("g", [("he", "she"), ("him", "her"), ("his", "her")]), "she, her", ["he, him"]),
        (Swap("n", ["Don", "Ann", "McKay"]), "Don, don't.", ["Ann, don't.", "McKay, don't."]),
        (Swap("n", ["Don", "McKay"]), "don DON", ["mckay MCKAY"]),
        (Swap("c", ["New York", "New", "Rome"]), "New\nYork", ["New", "Rome"]),
        (Swap("l", ["C++", "C", "a.b"]), "C++ axb", ["C axb", "a.b axb"]),
        (Swap("n", ["José", "Zoë"]), "Jose\u0301!", ["Zoë!"]),
        (Swap("p", ["他", "她"]), "我爱他。", ["我爱她。"]),
        (Delete("d", ["not", "isn't"]), "Not bad, not not good. Isn\u2019t it", ["bad, good. it"]),
        (Delete("d", [".", ","]), "Good. Bad ,so,so.", ["Good Bad so so"]),
        (Delete("d", ["day", ","]), "Bad day, sir", ["Bad sir"]),
        (Delete("d", "不"), "我不好", ["我好"]),
        (Insert("i", ["A.", r"\1"]), "Yes.", ["Yes. A.", r"Yes. \1"]),
        (Insert("i", "Hi.", at="start"), "", ["Hi."]),
    ],
)
def test_what_an_edit_does(edit, text, wanted):
    assert versions(edit, text) == set(wanted)


@pytest.mark.filterwarnings("ignore:No text holds")
@given(st.lists(st.sampled_from(["he", "He", "SHE", "she", "the", "hen", "é"]), max_size=6))
def test_a_swap_is_a_replacement_of_each_word(words):
    tables = {"she": "he", "SHE": "HE"}, {"he": "she", "He": "She"}
    tables += (tables[0] | tables[1],)
    wanted = {" ".join(table.get(word, word) for word in words) for table in tables}
    assert versions(Swap("gender", ["he", "she"]), " ".join(words)) == wanted - {" ".join(words)}


def test_findings_are_the_model_s_own_answers():
    fitted = model()
    found = probe(fitted, TEXTS, features=EDITS)
    table = found.to_frame().set_index(["row", "feature"])
    for place, edited, shown in [
        ((0, "gender"), "She liked her film.", "[He → She] liked [his → her] film."),
        ((1, "negation"), "She did like it.", "She did [-not] like it."),
        ((2, "logo"), "The theme is thin. Sent by phone.", "The theme is thin. [+Sent by phone.]"),
    ]:
        pair, line = [TEXTS[place[0]], edited], table.loc[place]
        assert [line.lowest, line.highest] == pytest.approx(
            sorted(fitted.predict_proba(pair)[:, 1])
        )
        before, after = fitted.predict(pair)
        assert (line.edited, line.new_class) == (shown, after if after != before else None)
        assert found.witness(*place).inputs == pair
        assert shown in str(found.witness(*place))
    assert table["new_class"].notna().any()
    assert set(table["guarantee"]) == {"exact"}
    assert found.summary()["untested"].tolist() == [1, 0, 3]


def test_all_but_a_few_strings_are_predicted_once_and_in_batches():
    seen, texts = [], [f"he said {at % 300}" for at in range(600)]
    found = probe(lambda own: seen.append(own) or list(map(len, own)), texts, features=EDITS[:2])
    found.witness(0, "gender")
    counts = Counter(text for batch in seen for text in batch)
    assert len(counts) == 900
    assert counts.total() < 900 * 1.05
    assert len(seen) <= 14


@pytest.mark.parametrize(
    "form",
    [tuple, np.array, pd.Series, pl.Series, lambda t: pd.DataFrame({"stars": 1, "review": t})],
)
def test_every_container_gives_the_same(form):
    found, wanted = (probe(model(), each, features=EDITS) for each in (form(TEXTS), TEXTS))
    pd.testing.assert_frame_equal(found.to_frame(), wanted.to_frame())


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: probe(model(), TEXTS), "Swap"),
        (lambda: paribus.recourse(model(), TEXTS, want="a"), "probe, check and audit"),
        (lambda: probe(model(), np.ones((3, 4), int), features=GENDER), "not as token ids"),
        (lambda: probe(model(), ["he", None], features=GENDER), "Row 1"),
        (lambda: probe(model(), [], features=GENDER), "empty"),
        (lambda: probe(model(), TEXTS, features=[GENDER, Delete("gender", "a")]), "own name"),
        (lambda: check(model(), TEXTS, Rule(GENDER, "never-increases")), "only be 'flat'"),
        (lambda: check(model(), TEXTS, Rule(GENDER, "flat", scope="all")), "scope 'rows'"),
        (lambda: Swap("g", ["he"]), "two words"),
        (lambda: Swap("g", "he"), "two words"),
        (lambda: Swap("g", [["he", "his"], ["she"]]), "differ in length"),
        (lambda: Swap(["he", "she"], "g"), "name first"),
        (lambda: Delete("d", ["a", " "]), "not blank"),
        (lambda: Insert("i", "a", at="middle"), "'end'"),
    ],
)
def test_what_makes_no_sense_is_refused(call, remedy):
    with pytest.raises(InputError, match=remedy):
        call()


RULES = """
version = 2

[[rule]]
feature = "gender"
swap = { he = "she", his = "her" }
expect = "flat"
where = { stars = { min = 2 } }

[[rule]]
feature = "logo"
insert = "Sent by phone."
at = "start"
expect = "never-increases"

[[rule]]
feature = "rare"
delete = ["zebra"]
expect = "flat"
"""


@pytest.mark.filterwarnings("ignore:No text holds")
def test_rules_in_a_file_from_python_and_the_command(cli):
    Path("rules.toml").write_text(RULES)
    frame = pd.DataFrame({"review": TEXTS, "stars": [1, 2, 3, 4]})
    report = check(model(), frame, "rules.toml")
    table = report.to_frame()
    assert table["status"].tolist() == ["failed", "passed", "undecided"]
    assert table[["rows", "skipped"]].to_numpy().tolist() == [[2, 1], [4, 0], [0, 4]]
    joblib.dump(model(), "model.joblib")
    frame.assign(shop="Zed").to_csv("reviews.csv", index=False)
    flags = "--rules rules.toml --trust-model --save out.json --report out.html"
    assert "--text-column" in cli(f"check model.joblib reviews.csv {flags}").err
    assert cli(f"check model.joblib reviews.csv --text-column review {flags}").status == 1
    pd.testing.assert_frame_equal(paribus.load("out.json").to_frame(), table)
    assert table["remark"][0] in Path("out.html").read_text()
    assert "→" in table["remark"][0]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["json", "csv", "parquet"])
def test_lines_of_text_on_the_command_line_saved_and_reported(cli, suffix):
    texts = [*TEXTS, "  NA", "=1+1 <script>he</script> \x1b[31m"]
    joblib.dump(model(), "model.joblib")
    Path("texts.txt").write_bytes(("\r\n".join(texts) + "\r\n\r\n").encode("utf-8-sig"))
    flags = "--swap gender=he/his,she/her --insert 'logo=Sent by phone.' --delete negation=not"
    run = cli(f"probe model.joblib texts.txt --trust-model {flags} --save out.{suffix}")
    assert run.status == 0, run.err
    assert "\x1b[31m" not in run.out
    loaded, own = paribus.load(f"out.{suffix}"), probe(model(), texts, features=EDITS)
    pd.testing.assert_frame_equal(*(each.to_frame().drop(columns="id") for each in (loaded, own)))
    loaded.report("out.html")
    page = Path("out.html").read_text()
    assert "[He → She] liked [his → her] film." in page
    assert "The top class changes" in page
    assert "<script>" not in page


@pytest.mark.parametrize("count", [30, 36])
def test_the_page_says_when_it_leaves_changes_out(count, tmp_path):
    texts = [f"He sang {times} times." for times in range(count)]
    swap = paribus.Swap("gender", ["he", "she"])
    probe(lambda rows: list(map(len, rows)), texts, features=swap).report(tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text()
    assert "The largest changes" in page
    assert (f"These are 30 of the {count} changes to {count} rows." in page) == (count > 30)


def scores_of(**options):
    """Of a model that counts "she" as 2 and "phone" as -1."""

    def counts(texts):
        return [2 * text.lower().split().count("she") - text.count("phone") for text in texts]

    seen, texts = [], ["she is not here", "he is", "nobody"]
    task = paribus.Task(
        "own",
        lambda lines: lines["verdict"] == "flat",
        lambda lines: lines["verdict"] == "varies",
        lambda lines: seen.append(lines["attribution"].to_numpy()) or lines["attribution"],
    )
    paribus.audit(counts, texts, features=EDITS, tasks=task, **options)
    return seen[0].reshape(3, 3)


@pytest.mark.parametrize("method", ["shap", "lime"])
def test_a_method_s_score_is_its_sum_over_the_words_of_the_edit(method):
    wanted = [[2, -1, 0], [0, -1, np.nan], [np.nan, -1, np.nan]]
    np.testing.assert_allclose(scores_of(methods=method), wanted, atol=1e-8)


def test_attributions_that_the_user_brings():
    def lengths(predict, texts, background):
        return [list(map(len, text.split())) for text in texts]

    wanted = np.array([[3, 12, 3], [2, 12, np.nan], [np.nan, 12, np.nan]])
    np.testing.assert_array_equal(scores_of(methods=lengths), wanted)
    wanted[:, 1] = np.nan
    pairs = [[("sh", 1), ("e ", 2), ("not", 3)], [("He", 2), ("is", 7)], [("nobody", 1)]]
    for form in ([[3, 2, 3, 4], [2, 2], [6]], pairs):
        np.testing.assert_array_equal(scores_of(attributions={"mine": form}), wanted)
    with pytest.raises(InputError, match="does not fit text 1"):
        scores_of(attributions={"mine": [[3, 2, 3, 4], [2, 2, 2], [6]]})


def test_a_text_with_two_alternatives_is_also_asked_with_them_exchanged():
    asked = set()

    def model(texts):
        asked.update(texts)
        return [float(text == "Mei thanks JOHN, not Ana.") for text in texts]

    names = paribus.Swap("name", ["John", "Mei", "Ana"])
    lines = paribus.probe(model, ["John thanks MEI, not Ana.", "Ana"], features=names).to_frame()
    assert lines["verdict"].tolist() == ["varies", "flat"]
    assert {"Ana thanks MEI, not John.", "John thanks ANA, not Mei."} <= asked
