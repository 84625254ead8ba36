"""ACAS Xu's properties 1 to 4, from Paribus and from Marabou.

    python -m benchmarks.acas FOLDER [--every N] [--seconds S] [--alone]

The folder holds the 45 networks as ONNX, the properties as VNN-LIB, and `expected.csv` with the
columns network, property and holds. The networks are by Julian and others (2016), the properties by
Katz and others (2017), and the files are those that S. Bak prepared for VNN-COMP 2021.
"""

import argparse
import multiprocessing
import re
import resource
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pandas as pd

import paribus
from benchmarks.timing import table

_ROWS = 200
_HIGHEST_SCORE = 3.991125645861615
"""Property 1's limit on the first output."""


class Answer(NamedTuple):
    """Whether the property `holds`, or None if that stayed open."""

    holds: bool | None
    seconds: float


def _box(path: Path) -> np.ndarray:
    """The lowest and the highest inputs."""
    box = np.empty((2, 5))
    for sign, at, value in re.findall(r"\(assert \((<=|>=) X_(\d) (\S+)\)\)", path.read_text()):
        box[int(sign == "<="), int(at)] = float(value)
    return box


def _negated(model: onnx.ModelProto) -> onnx.ModelProto:
    """The advice is the output with the lowest score, and a classifier's the highest."""
    (output,) = model.graph.output
    model.graph.node.append(onnx.helper.make_node("Neg", [output.name], ["negated"]))
    output.name = "negated"
    return model


def ours(network: Path, spec: Path, seconds: float) -> Answer:
    """The whole call, with loading and reading the model, the gate and the witness."""
    start, (low, high) = time.process_time(), _box(spec)
    rows = np.random.default_rng(0).uniform(low, high, (_ROWS, 5))
    X = pd.DataFrame(rows, columns=["distance", "bearing", "heading", "speed", "other_speed"])
    schema = paribus.Schema.infer(X)
    for name, least, most in zip(X, low, high, strict=True):
        schema = schema.edit(name, kind="continuous", low=least, high=most)
    graph = onnx.load(network)
    model = paribus.Model(graph if spec.stem < "prop_3" else _negated(graph), returns="logits")
    limit, scale = (_HIGHEST_SCORE, "raw") if spec.stem == "prop_1" else (0, "decision")
    rule = paribus.Rule(expect="at-most", limit=limit, output=0, scale=scale, scope="all")
    report = paribus.check(model, X, rule, schema=schema, time_limit=seconds, n_jobs=1)
    holds = {"passed": True, "failed": False}.get(report.to_frame()["status"].iloc[0])
    return Answer(holds, time.process_time() - start)


def _marabou(network: Path, spec: Path, seconds: float, results: Connection) -> None:
    from maraboupy import Marabou

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time() + seconds) + 1,) * 2)
    start, read = time.process_time(), Marabou.read_onnx(str(network))
    for variable, (low, high) in zip(read.inputVars[0].ravel(), _box(spec).T, strict=True):
        read.setLowerBound(variable, low)
        read.setUpperBound(variable, high)
    first, *others = read.outputVars[0].ravel()
    if spec.stem == "prop_1":
        read.setLowerBound(first, _HIGHEST_SCORE)
    else:
        for other in others:
            read.addInequality([other, first], [1, -1] if spec.stem == "prop_2" else [-1, 1], 0)
    code = read.solve(verbose=False, options=Marabou.createOptions(verbosity=0))[0]
    results.send(Answer({"unsat": True, "sat": False}.get(code), time.process_time() - start))


def marabou(network: Path, spec: Path, seconds: float) -> Answer:
    """With its default settings, in a process that is ended once it has used so much time."""

    context = multiprocessing.get_context("spawn")  # A fork would inherit onnxruntime's locks.
    answers, results = context.Pipe(duplex=False)
    (process := context.Process(target=_marabou, args=(network, spec, seconds, results))).start()
    process.join()
    return answers.recv() if answers.poll() else Answer(None, seconds)


def _lines(folder: Path, every: int, seconds: float, alone: bool) -> Iterator[dict[str, object]]:
    expected = pd.read_csv(folder / "expected.csv")
    questions = expected[expected["property"].str.fullmatch(r"prop_[1-4]\.vnnlib")][::every]
    ours(folder / questions["network"].iloc[0], folder / "prop_2.vnnlib", 0.1)  # It compiles.
    for network, spec, holds in questions.itertuples(index=False):
        line = {"network": network, "property": spec, "expected": holds}
        for name, solver in {"Paribus": ours, **({} if alone else {"Marabou": marabou})}.items():
            found = solver(folder / network, folder / spec, seconds)
            line |= {name: found.holds if found.seconds <= seconds else None}
            line |= {f"{name} s": round(found.seconds, 2)}
        print(*line.values(), flush=True)
        yield line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="Take every Nth question.")
    parser.add_argument("--seconds", type=float, default=30.0, help="The limit for each question.")
    parser.add_argument("--alone", action="store_true", help="Leave Marabou out.")
    lines = pd.DataFrame(_lines(**vars(parser.parse_args())))
    names = [name for name in ("Paribus", "Marabou") if name in lines]
    both, rows = lines[names].notna().all(axis=1), []
    for name in names:
        decided, seconds = lines[name].notna(), lines[f"{name} s"]
        wrong = (decided & (lines[name] != lines["expected"])).sum()
        times = (f"{each:.3g}" for each in (seconds[decided].median(), seconds[both].sum()))
        rows.append((name, f"{decided.sum()} of {len(lines)}", str(wrong), *times))
    table("ACAS Xu", ("", "Decided", "Wrong", "Median s", "Total s, where all decide"), rows)


if __name__ == "__main__":
    main()
