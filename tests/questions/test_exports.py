"""A model against its export: in ONNX, which rounds thresholds and takes codes, and in PMML."""

import copy
import pickle
import shutil

import numpy as np
import onnxmltools
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from made import table, target
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import paribus
from paribus.models.registry import adapt

X, Y = table(missing=False)
X = X.assign(size=X["size"] + 0.01 * Y, rate=X["rate"].astype(float) / 3)
LABELS, NUMBERS = target(Y, "binary"), X.drop(columns="home")


def exported(rows, labels=LABELS):
    settings = {"n_estimators": 12, "num_leaves": 8, "min_data_per_group": 5, "verbose": -1}
    model = LGBMClassifier(**settings).fit(rows, labels)
    types = [("x", FloatTensorType([None, rows.shape[1]]))]
    return model, onnxmltools.convert_lightgbm(model, initial_types=types)


def attribute(export, name):
    return next(each for each in export.graph.node[0].attribute if each.name == name)


def test_a_faithful_export_is_proved_to_part_only_within_rounding_of_thresholds(tmp_path):
    model, export = exported(NUMBERS)
    splits = model.booster_.trees_to_dataframe().query("split_feature == 'size'")["threshold"]
    beside = np.concatenate([splits, np.nextafter(splits, np.inf)])
    rows = pd.concat([NUMBERS, NUMBERS[: len(beside)].assign(size=beside)], ignore_index=True)
    found = paribus.compare(model, export, rows, scope="all", time_limit=2)
    affected = int((found.to_frame()["change"].abs() > found.tolerance).sum())
    assert found.equivalent_but_for_rounding and not found.equivalent and affected > 0
    found.save(tmp_path / "export.json")
    for each in (found, paribus.load(tmp_path / "export.json")):
        text = " ".join(str(each).split())
        assert "except within rounding of thresholds" in text
        assert f"affects {affected} of the {len(rows)} rows" in text


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "scope"), [(2, "near"), (3, "all"), (3, "near")])
def test_an_export_is_excused_near_the_rows_and_with_more_classes(classes, scope):
    labels = pd.qcut(Y, classes, labels=False)
    model, export = exported(NUMBERS, labels)
    keys = {"scope": scope, "output": 1, "time_limit": 2}
    assert paribus.compare(
        model, export, NUMBERS[:50], schema=NUMBERS, **keys
    ).equivalent_but_for_rounding
    other = exported(NUMBERS, np.choose(labels, [2, 1, 0]) if classes == 3 else 1 - labels)[1]
    assert not paribus.compare(model, other, NUMBERS[:50], **keys).equivalent_but_for_rounding


@pytest.mark.slow
def test_the_proof_stands_where_no_input_within_rounding_is_found():
    credit, y = paribus.credit_data()
    rows = credit[["Income", "Age", "Amount"]].assign(ratio=credit["Amount"] / credit["Age"] / 7)
    model = LGBMClassifier(n_estimators=20, num_leaves=8, verbose=-1).fit(rows, y)
    export = onnxmltools.convert_lightgbm(model, initial_types=[("x", FloatTensorType([None, 4]))])
    found = paribus.compare(model, export, rows[:1500], scope="all", time_limit=2)
    assert found.equivalent_but_for_rounding and found.worst <= found.tolerance < found.bound
    assert "none is ruled out" in " ".join(str(found).split())


@pytest.mark.quick("threshold")
@pytest.mark.parametrize("fault", ["threshold", "leaf", "decision"])
def test_a_wrong_export_is_not_excused_although_the_rows_agree(fault):
    model, export = exported(NUMBERS)
    export = copy.deepcopy(export)
    if fault == "threshold":  # By 100 units in the last place, between two rows.
        at = list(attribute(export, "nodes_featureids").ints).index(0)
        attribute(export, "nodes_values").floats[at] *= 1 + 1e-5
    if fault == "leaf":
        attribute(export, "class_weights").floats[-1] += 0.05
    if fault == "decision":
        model = FixedThresholdClassifier(model, threshold=0.499).fit(NUMBERS, LABELS)
    changes = paribus.compare(model, export, NUMBERS).to_frame()["change"]
    rows = NUMBERS[changes.abs() < 1e-6]
    found = paribus.compare(model, export, rows, scope="all", schema=NUMBERS, time_limit=1)
    assert found.worst > found.tolerance and not found.equivalent_but_for_rounding
    assert "rounding of thresholds" not in " ".join(str(found).split())


@pytest.mark.slow
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("as_codes", [False, True])
@pytest.mark.parametrize("levels", ["words", "numbers", "with blanks"])
def test_categories_reach_the_export_as_codes_whichever_the_rows_hold(levels, as_codes, ordered):
    home = X["home"].cat.reorder_categories(["rent", "kin", "own", "other"], ordered=ordered)
    home = home.cat.rename_categories([30, 10, 2, 40]) if levels == "numbers" else home
    rows = X.assign(home=home.mask(X.index % 9 == 0) if levels == "with blanks" else home)
    model, export = exported(rows)
    given = rows.assign(home=rows["home"].cat.codes) if as_codes else rows
    found = paribus.compare(model, export, given, scope="all", time_limit=1)
    np.testing.assert_allclose(found.to_frame()["old"], model.predict_proba(rows)[:, 1])
    assert found.to_frame()["change"].abs().max() < 1e-6
    assert found.equivalent_but_for_rounding


@pytest.mark.slow
@pytest.mark.parametrize("form", ["categories", "plain labels", "codes"])
def test_ordered_categories_are_found_among_flags_and_other_categories(form):
    grade = pd.Categorical(pd.qcut(Y, 3, labels=False) + 1, ordered=True)
    band = pd.cut(X["age"], 3, labels=["young", "middle", "old"])
    rows = X[["home"]].assign(flag=X["age"] % 2, band=band, size=X["size"], grade=grade)
    model, export = exported(rows)
    given = {
        "categories": rows,
        "plain labels": rows.astype({"home": object, "band": object, "grade": int}),
        "codes": rows.assign(**{name: rows[name].cat.codes for name in ("home", "band", "grade")}),
    }[form]
    found = paribus.compare(model, export, given)
    np.testing.assert_allclose(found.to_frame()["old"], model.predict_proba(rows)[:, 1])
    assert found.to_frame()["change"].abs().max() < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("ordered", [False, True])
def test_an_export_that_was_trained_on_the_labels_gets_them(ordered):
    numbers = NUMBERS.assign(grade=pd.qcut(Y, 3, labels=False) * 10 + 10)
    rows = numbers.assign(grade=pd.Categorical(numbers["grade"], ordered=ordered))
    other, export = exported(numbers)
    found = paribus.compare(exported(rows)[0], export, rows).to_frame()
    np.testing.assert_allclose(found["new"], other.predict_proba(numbers)[:, 1], atol=1e-6)


PMML = """<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/><DataDictionary>
<DataField name="size" optype="continuous" dataType="double"/>
<DataField name="home" optype="categorical" dataType="string">
<Value value="own"/><Value value="rent, shared"/></DataField>
<DataField name="y" optype="categorical" dataType="integer"><Value value="0"/><Value value="1"/>
</DataField></DataDictionary>
<RegressionModel functionName="classification" normalizationMethod="logit"><MiningSchema>
<MiningField name="size"/><MiningField name="home"/><MiningField name="y" usageType="target"/>
</MiningSchema><RegressionTable intercept="{2!r}" targetCategory="1">
<NumericPredictor name="size" coefficient="{0!r}"/>
<CategoricalPredictor name="home" value="own" coefficient="{1!r}"/></RegressionTable>
<RegressionTable intercept="0" targetCategory="0"/></RegressionModel></PMML>"""


@pytest.mark.slow
def test_a_pmml_file_is_compared_with_its_source(tmp_path):
    pytest.importorskip("pypmml")
    if not shutil.which("java"):
        pytest.skip("PMML is scored in Java")
    rows = pd.DataFrame(
        {"home": np.where(X["home"] == "own", "own", "rent, shared"), "size": X["size"]}
    )

    def columns(rows):
        return np.column_stack([rows["size"], rows["home"] == "own"])

    fitted = LogisticRegression().fit(columns(rows), LABELS)
    source = paribus.Model(lambda rows: fitted.predict_proba(columns(rows)), "probabilities")
    path, numbers = tmp_path / "model.pmml", [*fitted.coef_[0].tolist(), fitted.intercept_.item()]
    path.write_text(PMML.format(*numbers))
    found = paribus.compare(source, path, rows)
    assert found.worst < 1e-14 and not found.to_frame()["decision"].any()
    guarantees = paribus.probe(path, rows[:5], schema=rows).summary()["guarantee"]
    assert guarantees.tolist() == ["sampled", "exact"]
    worker = pickle.loads(pickle.dumps(adapt(path)))
    assert paribus.compare(source, worker, rows).worst < 1e-14
    path.write_text(PMML.format(numbers[0] + 0.1, *numbers[1:]))
    assert paribus.compare(source, path, rows).worst > 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("UTF-8", "utf-8-sig"), ("UTF-16", "utf-16"), ("ISO-8859-1", "latin-1")],
)
def test_a_pmml_file_is_read_in_the_encoding_that_it_declares(declared, encoding, tmp_path):
    pytest.importorskip("pypmml")
    if not shutil.which("java"):
        pytest.skip("PMML is scored in Java")
    text = f'<?xml version="1.0" encoding="{declared}"?>' + PMML.format(0, 2, 0)
    (tmp_path / "model.pmml").write_bytes(text.replace("own", "é").encode(encoding))
    rows = pd.DataFrame({"size": [0.5, 1.5], "home": ["é", "rent, shared"]})
    found = paribus.probe(tmp_path / "model.pmml", rows, features="home").to_frame()
    np.testing.assert_allclose(found["prediction"], [1 / (1 + np.exp(-2)), 0.5])


@pytest.mark.parametrize("text", ['<!DOCTYPE PMML [<!ENTITY a "b">]>' + PMML, PMML[:300], ""])
def test_a_pmml_file_that_is_cut_short_or_declares_entities_is_refused(text, tmp_path):
    (tmp_path / "model.pmml").write_text(text)
    with pytest.raises(paribus.ModelError, match="damaged"):
        paribus.probe(tmp_path / "model.pmml", X)
