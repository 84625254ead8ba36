"""How the reasons that are sent today are matched with the rows, in Python and from files."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import Above, InputError, reasons

pytestmark = pytest.mark.filterwarnings("ignore:.*inferred from only")
X = pd.DataFrame(np.random.default_rng(0).integers(0, 10, (120, 3)), columns=list("abc"))
MODEL = DecisionTreeRegressor().fit(X, (X["a"] > 4) & (X["b"] > 3))
REFUSED = X.index[MODEL.predict(X) < 1]
WIDE = pd.DataFrame({"first": np.where(X["a"] > 4, "b", "a"), "second": "c"})
LONG = WIDE.loc[REFUSED].set_axis([1, 2], axis=1).stack().rename("feature")
LONG = LONG.rename_axis(["id", "rank"]).reset_index()


def sent(given, rows=X):
    lines = reasons(MODEL, rows, want=Above(1), given=given).given().query("given")
    return sorted(zip(lines["id"].astype(int), lines["rank"], lines["feature"], strict=True))


EXPECTED = sorted(LONG.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "given",
    [
        WIDE,
        WIDE.rename_axis("ID").reset_index()[::-1],
        LONG[::-1].rename(columns=str.title).astype({"Id": float, "Rank": str}),
        LONG.assign(id=LONG["id"].map(" {:04}".format)),
        pd.concat([LONG, LONG.assign(id=LONG["id"] + 1_000)]),
    ],
    ids=["default index", "id column", "respelt", "padded", "others too"],
)
def test_lines_follow_their_ids_when_the_rows_are_shuffled(given):
    assert sent(given, X.sample(frac=1, random_state=0)) == EXPECTED


def test_lists_follow_the_order_of_the_rows():
    shuffled = X.sample(frac=1, random_state=0)
    assert sent(WIDE.loc[shuffled.index].to_numpy().tolist(), shuffled) == EXPECTED


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (LONG.assign(id=LONG["id"] + 1), "1 higher"),
        (WIDE.set_axis(WIDE.index - 1), "1 lower"),
        (LONG.assign(id=LONG["id"] * 7), "no line for"),
        (LONG.assign(id=LONG["id"].mask(LONG["rank"] > 1)), "on every line"),
        (LONG.assign(FEATURE="a").rename(columns={"feature": "Feature"}), "more than one column"),
    ],
    ids=["from 1", "wide", "others", "merged cells", "two columns"],
)
def test_ids_that_belong_to_other_rows_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        sent(given)


def test_a_row_without_a_line_is_not_held_against_the_sender(tmp_path):
    found = reasons(MODEL, X, want=Above(1), given=LONG[~LONG["id"].isin(REFUSED[:9])])
    found.save(tmp_path / "found.parquet")
    total = paribus.load(tmp_path / "found.parquet").summary().iloc[0]
    assert total[["tested", "left_out", "all_left_out"]].tolist() == [len(REFUSED) - 9, 0, 0]
    assert any("no line for 9 refused rows" in note for note in found.notes)


@pytest.fixture(scope="module")
def linear():
    model = LogisticRegression().fit(X, X @ [2, -1, 0.5] > 6)
    return model, (X - X.mean()) * model.coef_[0]


def first_given(model, rows, given):
    found = reasons(model, rows, want=True, n=1, given=given, schema=X)
    return found.given().query("given").set_index("id")["feature"].to_dict()


def test_attributions_show_by_their_sums_whether_their_index_is_meant(linear):
    model, values = linear
    shuffled, expected = X.sample(frac=1, random_state=0), values.idxmin(axis=1)
    for given in (values, -values.loc[shuffled.index].reset_index(drop=True)):
        found = first_given(model, shuffled, given)
        assert found == expected[list(found)].to_dict() != {}
    with pytest.raises(InputError, match="in this order"):
        first_given(model, shuffled, values.to_numpy())


def test_the_sign_of_one_rows_attributions_is_never_guessed(linear):
    model, values = linear
    row = X[~model.predict(X)].head(1)
    own, base = values.loc[row.index], model.decision_function(X).mean()

    class Explanation:
        values, base_values, feature_names = -own.to_numpy(), np.array([-base]), list(X)

    keys = {"method": "ig_exact", "background": X, "scale": "raw", "output": False}
    for given in (Explanation(), paribus.attribute(model, row, **keys)):
        assert first_given(model, row, given) == own.idxmin(axis=1).to_dict()
    with pytest.raises(InputError, match="which output they explain"):
        first_given(model, row, -own)


def test_saved_attributions_are_not_taken_for_a_list_of_reasons(linear):
    model, values = linear
    lines = values.stack().rename("attribution").rename_axis(["id", "feature"]).reset_index()
    assert first_given(model, X, lines) == first_given(model, X, values)


KEYED = LONG.rename(columns={"id": "Key"})
FILES = {
    "capitals": KEYED.rename(columns=str.upper).to_csv(index=False),
    "points": KEYED.astype({"Key": float}).to_csv(sep=";"),
    "title": "Notices of March\n\n" + LONG.to_csv(index=False),
    "blank id": KEYED.to_csv(index=False) + ",3,b\n",
    "wide": WIDE.rename_axis("id")[::-1].assign(third="none").to_csv(),
    "in order": WIDE[::-1].to_csv(index=False),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FILES)
def test_a_file_is_read_like_any_table(cli, tmp_path, form):
    (tmp_path / "scores.py").write_text("def f(X):\n    return 1.0 * (X.a > 4) * (X.b > 3)")
    X.rename_axis("key")[::-1].to_csv("rows.csv", encoding="utf-16")
    (tmp_path / "sent.csv").write_text(FILES[form], encoding="utf-16")
    done = cli(
        "reasons scores:f rows.csv --want above:1 --id-column key --given sent.csv "
        "--encoding utf-16 --missing none --save found.json"
    )
    assert done.status == 0, done.err
    lines = paribus.load("found.json").given().query("given")
    assert sorted(zip(lines["id"], lines["rank"], lines["feature"], strict=True)) == EXPECTED
