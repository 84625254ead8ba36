"""Every page calls features by their labels, and classes by their names."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import paribus
from paribus import Rule, Schema

_rng = np.random.default_rng(0)
X = pd.DataFrame({"v_inc": _rng.integers(0, 50, 150), "v_debt": _rng.integers(0, 50, 150)})
X["v_age"] = _rng.integers(0, 3, len(X))
Y = np.where(X["v_inc"] - X["v_debt"] + 9 * X["v_age"] + _rng.normal(0, 9, len(X)) > 9, "ok", "bad")
OLD, NEW = (DecisionTreeClassifier(max_depth=depth, random_state=0).fit(X, Y) for depth in (2, 5))
SCHEMA = Schema.infer(X).edit("v_inc", label="Income").edit("v_debt", label="Debt <all>")
SCHEMA = SCHEMA.edit("v_age", label="Age band")
RULES = [
    Rule("v_inc", "never-increases", name="on rows"),
    Rule("v_debt", "flat", scope="all", name="on all"),
    Rule("v_age", "flat", tolerance=1, name="kept"),
]
VERBS = {
    "probe": lambda **keys: paribus.probe(NEW, X, **keys),
    "check": lambda **keys: paribus.check(NEW, X, RULES, **keys),
    "compare": lambda **keys: paribus.compare(OLD, NEW, X, want="ok", scope="all", **keys),
    "recourse": lambda **keys: paribus.recourse(NEW, X, want="ok", **keys),
    "plans": lambda **keys: paribus.recourse(NEW, X, want="ok", max_changes=2, **keys),
    "reasons": lambda **keys: paribus.reasons(NEW, X, want="ok", given=[["v_age"]] * 150, **keys),
    "audit": lambda **keys: paribus.audit(NEW, X, methods="tree_shap_path", **keys),
}


@pytest.mark.quick("reasons")
@pytest.mark.parametrize("verb", VERBS)
def test_no_bare_name_stands_in_a_sentence_table_or_chart(verb, tmp_path):
    result = VERBS[verb](schema=SCHEMA)
    result.save(tmp_path / "a.json")
    loaded = paribus.load(tmp_path / "a.json")
    loaded.report(page := tmp_path / "a.html")
    text = html.unescape(re.sub("<[^>]*>", "\n", page.read_text())) + str(result)
    if hasattr(result, "explain"):
        text += result.explain(int(np.argmax(NEW.predict(X) == "bad")))
    if verb in ("probe", "check"):
        text += str(result.witness(0, "v_inc") if verb == "probe" else result.witness("on rows"))
    assert "Income" in text or verb == "audit"
    assert not sorted(
        {line[:150] for line in text.splitlines() if re.search(r"v_[a-z]|class \d", line)}
    )


def test_frames_keep_the_names_and_a_shared_label_tells_them_apart():
    found = paribus.probe(NEW, X, schema=SCHEMA.edit("v_debt", label="Income"))
    assert found.summary()["feature"].tolist() == list(X)
    assert all(f"Income ({name})" in str(found) for name in ("v_inc", "v_debt"))
