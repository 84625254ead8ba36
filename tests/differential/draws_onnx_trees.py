"""ONNX tree ensembles: drawn from the operators' schemas, and exported from their libraries."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from differential.case import Case, RefusedError, pick
from differential.draws_onnx import session
from differential.tables import target
from onnx import helper, numpy_helper
from sklearn import calibration, compose, ensemble, impute, linear_model, preprocessing
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

ML = "ai.onnx.ml"
MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def predictor(model):
    """The session's own scores, for an array or a frame."""
    own = session(model)
    output = own.get_outputs()[-1].name
    kinds = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}

    def tensor(values, kind):
        if kind == "tensor(string)":
            return values.astype(object).fillna("").to_numpy(object)
        return np.asarray(values, dtype=kinds[kind])

    def predict(rows):
        inputs = own.get_inputs()
        parts = [rows] if len(inputs) == 1 else [rows[[each.name]] for each in inputs]
        feed = {each.name: tensor(x, each.type) for each, x in zip(inputs, parts, strict=True)}
        scores = own.run([output], feed)[0]
        return pd.DataFrame(scores).to_numpy() if isinstance(scores, list) else scores

    return predict


def model_of(nodes, dtype=np.float32, version=3, width=3, stored=None):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "trees",
        [helper.make_tensor_value_info("x", kind, [None, width])],
        [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output],
        [numpy_helper.from_array(value, name) for name, value in (stored or {}).items()],
    )
    sets = [helper.make_opsetid(ML, version), helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=sets, ir_version=10)


def _splits(rng, count):
    return np.where(rng.random(count) < 0.5, rng.integers(-2, 5, count), rng.normal(size=count))


def _old_trees(rng, source, dtype, version):
    trees, targets, classifies = pick(rng, 1, 4), pick(rng, 1, 2, 2, 3), rng.random() < 0.5
    ids, count = np.tile(np.arange(7), trees), 7 * trees
    modes = pick(rng, MODES, MODES, [pick(rng, *MODES)])
    leaves = np.flatnonzero(ids > 2)
    scored = np.arange(pick(rng, 1, targets))
    weights = pick(rng, rng.normal, rng.random)(size=len(leaves) * len(scored)) / trees
    prefix = "class" if classifies else "target"
    numbers = {
        "nodes_values": _splits(rng, count),
        f"{prefix}_weights": weights,
        "base_values": rng.normal(size=pick(rng, 0, 1, targets)) / 9,
    }
    tensors = version == 3 and dtype == np.float64
    settings = {
        f"{name}_as_tensor" if tensors else name: (
            numpy_helper.from_array(values) if tensors else values.tolist()
        )
        for name, values in numbers.items()
        if len(values)
    }
    settings |= {
        "nodes_treeids": (np.arange(count) // 7).tolist(),
        "nodes_nodeids": ids.tolist(),
        "nodes_featureids": (rng.integers(0, 3, count) * (ids < 3)).tolist(),
        "nodes_modes": [f"BRANCH_{pick(rng, *modes)}" if at < 3 else "LEAF" for at in ids],
        "nodes_truenodeids": ((2 * ids + 1) * (ids < 3)).tolist(),
        "nodes_falsenodeids": ((2 * ids + 2) * (ids < 3)).tolist(),
        "nodes_missing_value_tracks_true": rng.integers(0, pick(rng, 1, 2), count).tolist(),
        f"{prefix}_treeids": (leaves // 7).repeat(len(scored)).tolist(),
        f"{prefix}_nodeids": ids[leaves].repeat(len(scored)).tolist(),
        f"{prefix}_ids": np.tile(scored, len(leaves)).tolist(),
        "post_transform": pick(rng, *TRANSFORMS[:3], *TRANSFORMS[:4]),
    }
    if classifies:
        kind, outputs = "TreeEnsembleClassifier", ["label", "probabilities"]
        settings["classlabels_int64s"] = list(range(max(targets, 2)))
    else:
        kind, outputs = "TreeEnsembleRegressor", ["y"]
        aggregate = pick(rng, "SUM", "SUM", "AVERAGE", "MIN", "MAX")
        settings |= {"n_targets": targets, "aggregate_function": aggregate}
    return helper.make_node(kind, [source], outputs, domain=ML, **settings)


def _new_trees(rng, source, dtype):
    trees, targets = pick(rng, 1, 4), pick(rng, 1, 2)
    at, modes = np.arange(3 * trees), rng.integers(0, 7, 3 * trees).astype(np.uint8)
    inner, first = at % 3 == 0, 4 * (at // 3) + 2 * (at % 3 - 1)
    sets = [[*rng.choice(6, pick(rng, 1, 3), replace=False), np.nan] for m in modes if m == 6]
    members = {"membership_values": np.concatenate(sets)} if sets else {}
    numbers = {"nodes_splits": _splits(rng, len(at)), "leaf_weights": rng.normal(size=4 * trees)}
    return helper.make_node(
        "TreeEnsemble",
        [source],
        ["y"],
        domain=ML,
        n_targets=targets,
        aggregate_function=pick(rng, 0, 1, 1, 2, 3),
        post_transform=pick(rng, 0, 0, 1, 2, 3),
        tree_roots=at[inner].tolist(),
        nodes_modes=numpy_helper.from_array(modes),
        nodes_featureids=rng.integers(0, 3, len(at)).tolist(),
        nodes_truenodeids=np.where(inner, at + 1, first).tolist(),
        nodes_falsenodeids=np.where(inner, at + 2, first + 1).tolist(),
        nodes_trueleafs=(1 - inner).tolist(),
        nodes_falseleafs=(1 - inner).tolist(),
        nodes_missing_value_tracks_true=rng.integers(0, pick(rng, 1, 2), len(at)).tolist(),
        leaf_targetids=rng.integers(0, targets, 4 * trees).tolist(),
        **{k: numpy_helper.from_array(v.astype(dtype)) for k, v in (numbers | members).items()},
    )


def _front(rng, dtype):
    """Nodes from "x" to "t"."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def through(middle):
        return [
            helper.make_node("Cast", ["x"], ["f"], to=onnx.TensorProto.FLOAT),
            middle,
            helper.make_node("Cast", ["g"], ["t"], to=kind),
        ]

    def ml(name, **settings):
        return through(helper.make_node(name, ["f"], ["g"], domain=ML, **settings))

    return pick(
        rng,
        [helper.make_node("Identity", ["x"], ["t"])],
        [helper.make_node(pick(rng, "Add", "Sub", "Mul", "Div", "Max"), ["x", "c"], ["t"])],
        [helper.make_node("Sub", ["c", "x"], ["t"])],
        [helper.make_node("Gather", ["x", "order"], ["t"], axis=1)],
        through(helper.make_node(pick(rng, "Identity", "Floor", "Relu", "Neg"), ["f"], ["g"])),
        ml("Scaler", offset=[0.1, 1.0, -2.0], scale=[-2.0, 0.3, pick(rng, 0.0, 1.0)]),
        ml("Imputer", imputed_value_floats=[1.0], replaced_value_float=np.nan),
        ml("Binarizer", threshold=0.3),
    )


def operators(rng):
    dtype, version = pick(rng, np.float32, np.float64), pick(rng, 1, 3, 5)
    trees = _new_trees(rng, "t", dtype) if version == 5 else _old_trees(rng, "t", dtype, version)
    stored = {"c": rng.normal(size=3).astype(dtype), "order": np.array([2, 0, 0])}
    model = model_of([*_front(rng, dtype), trees], dtype, version, stored=stored)
    X = np.column_stack([2 * rng.normal(size=(60, 2)), rng.integers(-2, 6, 60)])
    X[rng.random(60) < pick(rng, 0, 0.2), 0] = np.nan
    X = X.astype(pick(rng, np.float32, np.float64))
    try:
        scores = (predict := predictor(model))(X)
    except Exception as error:
        raise RefusedError from error
    if not np.isfinite(scores).all():
        raise RefusedError
    options = {"output": 1} if scores.shape[1] > 1 else {}
    settings = {"nodes": [helper.printable_node(each)[:200] for each in model.graph.node]}
    return Case(model, predict, X, settings, options, 2**-23)


def columns_to_onnx(model, X, **options):
    """With one input for each column."""
    from skl2onnx import convert_sklearn
    from skl2onnx.common import data_types

    kinds = {"f": data_types.FloatTensorType, "i": data_types.Int64TensorType}
    types = [(c, kinds.get(X[c].dtype.kind, data_types.StringTensorType)([None, 1])) for c in X]
    return convert_sklearn(model, initial_types=types, **options)


def _estimator(rng):
    forest = ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)
    boosted = ensemble.GradientBoostingClassifier(n_estimators=4, random_state=0)
    method = pick(rng, "sigmoid", "isotonic")
    return pick(
        rng,
        forest,
        boosted,
        ensemble.HistGradientBoostingClassifier(max_iter=4),
        ensemble.ExtraTreesRegressor(3, max_depth=4, random_state=0),
        ensemble.AdaBoostClassifier(n_estimators=3, random_state=0),
        ensemble.BaggingClassifier(forest, 2, random_state=0),
        ensemble.VotingClassifier(
            [("a", forest), ("b", boosted)], voting="soft", flatten_transform=False
        ),
        calibration.CalibratedClassifierCV(forest, method=method, cv=2),
        linear_model.LogisticRegression(),
        linear_model.Ridge(),
        MLPRegressor(hidden_layer_sizes=4, max_iter=5, random_state=0),
    )


def pipelines(rng):
    X = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
    X = X.assign(n=rng.integers(0, 6, 150), k=pd.Series(rng.choice(list("pqr"), 150), dtype=object))
    y = np.sin(2 * X["a"]) + X["b"] * (X["k"] == "p") + X["n"] % 2
    X.loc[rng.random(150) < 0.1, "a"] = np.nan
    scalers = [preprocessing.StandardScaler(), preprocessing.MinMaxScaler(clip=rng.random() < 0.5)]
    bins = preprocessing.KBinsDiscretizer(4, encode=pick(rng, "ordinal", "onehot-dense"))
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), pick(rng, *scalers)), ["a"]),
        (pick(rng, bins, preprocessing.Binarizer(), preprocessing.RobustScaler()), ["b"]),
        (pick(rng, one_hot, preprocessing.StandardScaler()), ["n"]),
        (
            pick(rng, preprocessing.OneHotEncoder(drop="first"), preprocessing.OrdinalEncoder()),
            ["k"],
        ),
        sparse_threshold=0,
    )
    pytest.importorskip("skl2onnx", exc_type=ImportError)
    last = _estimator(rng)
    classifies = hasattr(last, "predict_proba")
    y = target(y.to_numpy(), pick(rng, "binary", "classes") if classifies else "value")
    options = {id(last): {"zipmap": pick(rng, False, True)}} if classifies else None
    try:
        pipeline = make_pipeline(columns, last).fit(X, y)
        predict = predictor(model := columns_to_onnx(pipeline, X, options=options))
        predict(X)
    except Exception as error:
        raise RefusedError from error
    chosen = {"output": 1} if classifies else {}
    return Case(model, predict, X, {"pipeline": str(pipeline)}, chosen, 2**-23)


def booster_to_onnx(library, task, X, y, trees=5):
    """`task` is "Classifier" or "Regressor"."""
    if library == "catboost":
        import catboost

        quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "model.onnx"))
            fitted = getattr(catboost, f"CatBoost{task}")(trees, depth=3, **quiet).fit(X, y)
            fitted.save_model(path, format="onnx")
            return onnx.load(path)
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    types = [("x", FloatTensorType([None, X.shape[1]]))]
    if library == "xgboost":
        fitted = getattr(xgboost, f"XGB{task}")(n_estimators=trees, n_jobs=1).fit(X, y)
        return onnxmltools.convert_xgboost(fitted, initial_types=types)
    fitted = getattr(lightgbm, f"LGBM{task}")(
        n_estimators=trees, n_jobs=1, verbose=-1, min_data_per_group=5, cat_smooth=1
    ).fit(X, y, categorical_feature=[2])
    return onnxmltools.convert_lightgbm(fitted, initial_types=types)


def boosters(rng):
    X = np.column_stack([rng.normal(size=(300, 2)), rng.integers(0, 9, 300)])
    y = np.sin(2 * X[:, 0]) + X[:, 1] + X[:, 2] % 3
    X[rng.random(300) < pick(rng, 0, 0.2), 0] = np.nan
    library = pick(rng, "xgboost", "lightgbm", "catboost")
    kind = pick(rng, "value", "binary", "classes")
    task = "Regressor" if kind == "value" else "Classifier"
    try:
        predict = predictor(model := booster_to_onnx(library, task, X, target(y, kind)))
    except Exception as error:
        raise RefusedError from error
    options = {} if kind == "value" else {"output": 1}
    return Case(model, predict, X, {"library": library, "kind": kind}, options, 2**-23)


DRAWS = {
    "onnx tree operators": operators,
    "onnx pipelines": pipelines,
    "onnx boosters": boosters,
}
