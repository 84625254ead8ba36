"""One of everything that users store, and a script that writes them as samples:

    PYTHONPATH=tests python -m compat.stored tests/samples/3

It uses public names only, so any release can run it. It keeps the files that exist, since those of
a released version must never change. To renew an unreleased version, remove its folder first.
"""

import contextlib
import functools
import importlib.metadata
import json
import operator
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import made
import numpy as np
import pandas as pd
import pytest

import paribus
from paribus import Rule
from paribus.cli.app import main

SAMPLES = Path(__file__).parents[1] / "samples"
VERSIONS = sorted(folder.name for folder in SAMPLES.glob("[0-9]*"))
X, _ = made.table(rows=120)
X = X.set_axis([f"=id {n}" for n in range(120)])
NUMBERS = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
MASK = np.eye(4, dtype=bool)


def model(rows):
    return np.sin(rows["size"].fillna(0) * 2) + rows["age"] / 50 + (rows["home"] == "own")


def schema():
    return paribus.Schema.infer(X).edit("age", direction="up").edit("home", frozen=True)


RESULTS = {
    "findings": lambda: paribus.probe(model, X[:4], schema=X),
    "recourse": lambda: paribus.recourse(model, X[:4], want=paribus.Above(2), schema=X),
    "check": lambda: paribus.check(
        model, X[:4], [Rule("home", "flat"), Rule("age", "never-decreases")], schema=X
    ),
    "attributions": lambda: paribus.attribute(model, X[:4], background=X[:5]),
    "audit": lambda: paribus.audit(model, X[:8], methods="lime", schema=X),
    "axioms": lambda: paribus.axioms("gradient", background=np.eye(2)),
    "twin": lambda: paribus.forge(model, X[3:4], "age", background=X[:30], shape="flat"),
}
SINCE_2 = {
    "plans": lambda: paribus.recourse(
        _tree(), NUMBERS[:6], want=paribus.Above(1), max_changes=2, options=2, schema=NUMBERS
    ),
    "all_inputs": lambda: paribus.check(_tree(), NUMBERS, Rule(0, "flat"), scope="all"),
    "comparison": lambda: paribus.compare(_tree(), _tree(3), NUMBERS, cutoff=0, scope="all"),
    "reasons": lambda: paribus.reasons(
        model, X[:4], want=paribus.Above(2), given=[["age", "home"]] * 4, schema=X
    ),
    "texts": lambda: paribus.probe(_lengths, ["He is not.", "No."], features=edits()),
    "review": lambda: paribus.review(
        _tree(), NUMBERS[:8], want=paribus.Above(1), rules=Rule(0, "flat"), by=0, schema=NUMBERS
    ),
}
"""What release 0.1 could not store."""


SINCE_3 = {
    "shortcuts": lambda: paribus.shortcuts(_corner, IMAGES.round(2), passes=50),
    "words": lambda: paribus.shortcuts(_are_loud, ["Buy it!", "Call me."] * 9),
    "changes": lambda: paribus.probe(_MEAN, IMAGES[:3], features=paribus.Change.blur()),
    "near": lambda: paribus.check(_tree(), NUMBERS, Rule(expect="flat", scope="near")),
    "margins": lambda: paribus.recourse(
        _tree(), NUMBERS[:6], want=paribus.Above(1), margin=0.1, also=[_tree(3)], schema=NUMBERS
    ),
    "decisions": lambda: paribus.compare(
        _policy(4), _policy(3), NUMBERS, want="approved", y=NUMBERS.sum(axis=1)
    ),
}
"""What release 0.2 could not store."""


RULES_SINCE_3 = """version = 3

[[rule]]
feature = "age"
expect = "never-increases"
within = 1
tolerance = "5%"

[[rule]]
feature = ["size", "home"]
expect = "flat"

[[rule]]
expect = "flat"
scope = "near"
around = 0.05
moving = ["age"]
"""
FOLDERS_SINCE_3 = {
    f"{verb}_folder": [verb, "--want", "above:2", "--by", "home"] for verb in ("reasons", "review")
}


def schema_since_3():
    edited = schema().edit("age", helps="up", step="round").edit("size", independent=True)
    return edited.require("size <= age")


def _policy(depth):
    return paribus.Policy(_tree(depth), approve=paribus.Above(0), decline={"low": "`0` < -1"})


def with_answers(function, path):
    return paribus.probe(paribus.Model(function, cache=path), ["He is not."], features=edits())


def _corner(images):
    return images[:, 0, 0] > 0.5


def _are_loud(texts):
    return ["!" in text for text in texts]


def _lengths(texts):
    return list(map(len, texts))


def edits():
    swap = paribus.Swap("gender", {"he": "she"})
    return [swap, paribus.Insert("logo", "Hi."), paribus.Delete("negation", "not")]


def _tree(depth=4):
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor(max_depth=depth, random_state=0).fit(NUMBERS, NUMBERS.sum(axis=1))


def arguments():
    """An object of each public class that is no result. They hold no frame, and no bytecode."""
    errors = ["ParibusError", "InputError", "ModelError", "NotExactError", "ParibusWarning"]
    return [
        schema(),
        schema()["home"],
        Rule("age", "never-decreases", delta=10, where={"home": ["own", "rent"]}),
        paribus.Model(np.tanh, returns="logits", classes=["no", "yes"]),
        paribus.Patch("patch", MASK),
        paribus.Overlay("overlay", np.ones((4, 4)), MASK),
        paribus.Noise("noise", MASK),
        paribus.Above(0.5),
        paribus.Below(0.5),
        paribus.Queries(9, "uniform", lipschitz=2.0),
        paribus.Task("task", np.isnan, np.isfinite, cutoff=0.5),
        paribus.Witness(3, "age", (20, 30), (0.25, 0.5), "prediction", True, np.eye(2)),
        *(getattr(paribus, name)("The cause. The remedy.") for name in errors),
        _failure(),
    ]


POLICY = """version = 1
model = "operator:neg"
approve = { between = [-1.0, 0.5] }
output = 0
[decline]
"too low" = "`1` < -1 or missing(`2`)"
[[segment]]
when = "`2` > 1"
model = "operator:pos"
"""


def policy():
    """What `POLICY` describes. Release 0.3 is the first to have it."""
    models = paribus.Segments({"`2` > 1": operator.pos}, otherwise=operator.neg)
    decline = {"too low": "`1` < -1 or missing(`2`)"}
    return paribus.Policy(models, approve=paribus.Between(-1.0, 0.5), decline=decline, output=0)


def _write_since_3(folder):
    if (folder / "policy.toml").exists():
        return
    (folder / "policy.toml").write_text(POLICY)
    (folder / "pickles/policy.pkl").write_bytes(pickle.dumps(policy()))
    (folder / "rules.toml").write_text(RULES_SINCE_3)
    (folder / "requiring_schema.toml").write_text(schema_since_3().to_toml())
    RESULTS["recourse"]().save(folder / "groups.json", by="home")
    with_answers(_lengths, folder / "answers.jsonl")
    for kind, make in SINCE_3.items():
        make().save(folder / f"{kind}.json")


def _failure():
    try:
        RESULTS["check"]().raise_for_failures()
    except AssertionError as error:
        return type(error)("A rule failed.")


def _twin(original, rows=NUMBERS, feature=0, **options):
    options = {"background": rows[:20], "schema": rows, "shape": "decreasing", "rng": 0} | options
    return paribus.forge(original, rows[:1], feature, attribution=1.0, **options).model


def _module(width):
    import torch
    from torch import nn

    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Dropout(), nn.Linear(4, width))


def _estimator(voting=False):
    from sklearn.ensemble import VotingRegressor
    from sklearn.linear_model import LinearRegression

    chosen = VotingRegressor([("only", LinearRegression())]) if voting else LinearRegression()
    return chosen.fit(NUMBERS, NUMBERS.sum(axis=1))


def _on_tensors():
    import torch

    return _twin(functools.partial(np.linalg.norm, axis=1), torch.tensor(NUMBERS))


IMAGES = np.random.default_rng(0).uniform(size=(20, 4, 4))
FRAME = pd.DataFrame(NUMBERS, columns=["a", "b", "c"])
_MEAN = functools.partial(np.mean, axis=(1, 2))
TWINS = {
    "linear": (lambda: _twin(_estimator()), NUMBERS, "scikit-learn"),
    "voting": (lambda: _twin(_estimator(voting=True)), NUMBERS, "scikit-learn"),
    "twin": (lambda: _twin(_twin(_estimator()), feature=1), NUMBERS, "scikit-learn"),
    "frame": (lambda: _twin(operator.itemgetter("a"), FRAME, "a"), FRAME, "pandas"),
    "tensors": (_on_tensors, NUMBERS, "torch"),
    "classes": (
        lambda: _twin(paribus.Model(np.tanh, "logits", "abc"), output="c", scale="probability"),
        NUMBERS,
        "numpy",
    ),
    "patch": (lambda: _twin(_MEAN, IMAGES, paribus.Patch("diagonal", MASK)), IMAGES, "numpy"),
    "torch": (lambda: _twin(_module(1)), NUMBERS, "torch"),
    "torch_logits": (
        lambda: _twin(paribus.Model(_module(2), "logits"), scale="probability"),
        NUMBERS,
        "torch",
    ),
    "torch_twin": (lambda: _twin(_twin(_module(1)), feature=1), NUMBERS, "torch"),
}
"""How each is made, the rows that it is asked about, and the library that its pickle needs."""


def versions_of(*libraries):
    return {library: importlib.metadata.version(library) for library in ("numpy", *libraries)}


def skip_on_other_versions(versions):
    """No library promises to open the pickles of another minor release, but numpy. Functions
    are pickled as bytecode, so their samples record the version of Python too."""
    for library, recorded in versions.items():
        installed = sys.version if library == "python" else _version(library)
        parts = 1 if library == "numpy" else 2
        if installed.split(".")[:parts] != recorded.split(".")[:parts]:
            pytest.skip(f"saved with {library} {recorded}")


def _version(library):
    return importlib.import_module(library.replace("scikit-", "sk")).__version__


def _write_twins(folder):
    folder.mkdir(exist_ok=True)
    index = folder / "expected.json"
    expected = json.loads(index.read_text()) if index.exists() else {}
    for name, (make, rows, library) in TWINS.items():
        if not (path := folder / f"{name}.pkl").exists():
            twin, rows, is_frame = make(), rows[:6], rows is FRAME
            path.write_bytes(pickle.dumps(twin))
            expected[path.name] = {
                "versions": versions_of(library),
                "container": "pandas" if is_frame else str(rows.dtype),
                "rows": rows.to_dict("list") if is_frame else rows.tolist(),
                "outputs": twin(rows).tolist(),
            }
    index.write_text(json.dumps(expected) + "\n")


def _write_results(folder):
    results = {kind: make() for kind, make in RESULTS.items()}
    for name in [*(f"{kind}.json" for kind in results), "findings.parquet", "findings.csv"]:
        if not (folder / name).exists():
            results[Path(name).stem].save(folder / name)
    for kind, make in SINCE_2.items() if folder.name != "1" else ():
        if not (folder / f"{kind}.json").exists():
            make().save(folder / f"{kind}.json")
    if not (pickles := folder / "pickles").exists():
        pickles.mkdir()
        (pickles / "arguments.pkl").write_bytes(pickle.dumps(arguments()))
        (pickles / "results.pkl").write_bytes(pickle.dumps(results))
        (pickles / "versions.json").write_text(json.dumps(versions_of("pandas", "pyarrow")) + "\n")
    if folder.name != "1" and not (later := pickles / "later_results.pkl").exists():
        later.write_bytes(pickle.dumps({kind: make() for kind, make in SINCE_2.items()}))


def _write_folders(folder):
    commands = {"folder": ["probe"], "check_folder": ["check", "--rules", "rules.toml"]}
    if int(folder.name) >= 2:
        commands["recourse_folder"] = ["recourse", "--want", "above:2"]
    if int(folder.name) >= 3:
        commands |= FOLDERS_SINCE_3
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        shutil.copy(SAMPLES / "1/rules.toml", work)
        X[:4].to_parquet("rows.parquet")
        Path("schema.toml").write_text(schema().to_toml())
        for name, (verb, *rules) in commands.items():
            flags = ["--schema", "schema.toml", "--partition-rows", "2", "--save", folder / name]
            if not (folder / name).exists():
                with contextlib.suppress(SystemExit):
                    main([verb, "compat.stored:model", "rows.parquet", *rules, *map(str, flags)])


def write(folder):
    folder.mkdir(exist_ok=True)
    if not (folder / "schema.toml").exists():
        (folder / "schema.toml").write_text(schema().to_toml())
    _write_results(folder)
    if int(folder.name) >= 3:
        _write_since_3(folder)
    _write_folders(folder)
    _write_twins(folder / "twins")


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
