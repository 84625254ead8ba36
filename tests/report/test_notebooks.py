"""What a notebook shows, in a real kernel."""

import nbclient
import nbformat
import pytest

SET_UP = """
import paribus
from sklearn.tree import DecisionTreeRegressor
X = paribus.credit_data()[0][["Age", "Amount"]].head(150).rename(columns={"Amount": "<b>"})
model = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, X["Age"] % 7 + X["<b>"] / 500)
rule = paribus.Rule("Age", "never-increases")
"""
SHOWN = {
    "paribus.probe(model, X)": "<svg",
    "paribus.check(model, X, rule)": "<svg",
    "paribus.compare(model, lambda X: X['Age'], X)": "<svg",
    "paribus.review(model, X, rules=rule)": "<svg",
    "paribus.check(model, X, rule).witness(rule)": "changed to",
    "paribus.Schema.infer(X)": "<table",
}


@pytest.mark.slow
def test_results_show_their_charts_and_witnesses_and_schemas_their_tables():
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, [SET_UP, *SHOWN]))
    )
    nbclient.NotebookClient(notebook, timeout=300, kernel_name="python3").execute()
    for cell, expected in zip(notebook.cells[1:], SHOWN.values(), strict=True):
        page = cell.outputs[-1]["data"]["text/html"]
        assert expected in page, cell.source
        assert "&lt;b&gt;" in page
        assert "<b>" not in page
        assert "<script" not in page
