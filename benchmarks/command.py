"""The command, in processes of its own: how fast it starts, and how much memory it takes."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from lightgbm import LGBMClassifier

import paribus
from benchmarks.setting import booster, data
from benchmarks.timing import in_turns, met, seconds, table

_PARIBUS = str(Path(sys.executable).with_name("paribus"))
# A child's peak starts from its parent's size, so a small process stands between.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
_RULES = 'version = 1\n[[rule]]\nfeature = "f0"\nexpect = "never-increases"\n'


def _run(folder: str, line: str, program: str = _PARIBUS, **variables: str) -> None:
    """Python may keep its bytecode, as it does in an ordinary install."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    subprocess.run([program, *line.split()], cwd=folder, env=env, capture_output=True, check=True)


def _write(folder: str, rows: int) -> None:
    """The model, and a table of the shared rows, each repeat with fresh noise."""
    booster().save_model(Path(folder, "model.ubj"))
    X, rng = data()[0][:rows], np.random.default_rng(0)
    shape = pa.schema({f"f{at}": pa.float64() for at in range(X.shape[1])})
    with pq.ParquetWriter(Path(folder, "table.parquet"), shape) as writer:
        for _ in range(rows // len(X)):
            frame = pd.DataFrame(X + rng.normal(0, 0.1, X.shape), columns=shape.names)
            writer.write_table(pa.Table.from_pandas(frame, shape))


def start_up() -> None:
    X, y = paribus.credit_data()
    cases = {"xgboost": "probe model.ubj table.parquet", "lightgbm": "probe model.txt loans.csv"}
    with tempfile.TemporaryDirectory() as folder:
        _write(folder, 200)
        X.head(200).to_csv(Path(folder, "loans.csv"), index=False)
        LGBMClassifier(verbose=-1).fit(X, y).booster_.save_model(Path(folder, "model.txt"))
        lines = [
            ("`paribus --help`", f"{seconds(partial(_run, folder, '--help')):.2f}", "", "", "")
        ]
        for library, line in cases.items():
            _run(folder, line)  # Compilation is not timed.
            importing = partial(_run, folder, f"-c __import__('{library}')", sys.executable)
            own, alone = in_turns([partial(_run, folder, line), importing])
            figures = f"{own:.2f}", f"{alone:.2f}", f"{own / alone:.2f}"
            lines.append((f"`paribus {line}`", *figures, met("1.3", own <= 1.3 * alone)))
    header = "Command", "Seconds", "Importing the model's library alone", "Ratio", "Target"
    table("A new process, with 200 rows", header, lines)


def first_run() -> None:
    """With an empty cache of kernels, on all cores."""
    with tempfile.TemporaryDirectory() as folder:
        _run(folder, "--help")
        times = []
        for _ in range(2):
            start = time.perf_counter()
            _run(folder, "demo", NUMBA_CACHE_DIR=str(Path(folder, "kernels")))
            times.append(time.perf_counter() - start)
    ratio = times[0] / times[1]
    line = *(f"{each:.0f}" for each in times), f"{ratio:.1f}", met("3", ratio <= 3)
    table("`paribus demo`, in seconds", ("First", "Second", "Ratio", "Target"), [line])


def _streamed(folder: str, question: str) -> tuple[float, int, int]:
    """The seconds, the bytes written, and the most bytes of memory."""
    line, start = f"{question} model.ubj table.parquet --save out", time.perf_counter()
    command = [sys.executable, "-c", _PEAK, _PARIBUS, *line.split(), "--no-progress"]
    peak = int(subprocess.check_output(command, cwd=folder)) * 1024 ** (sys.platform != "darwin")
    taken = time.perf_counter() - start
    if not Path(folder, "review.html" if question.startswith("review") else "out").exists():
        sys.exit(f"paribus {line} failed.")
    return taken, sum(each.stat().st_size for each in Path(folder, "out").rglob("*")), peak


def two_million(rows: int = 2_000_000) -> None:
    """A review in which one row in fifty is refused, and two features can change.

    Needs about 5 GB of free disk.
    """
    schema = paribus.Schema.infer(pd.DataFrame(data()[0]).add_prefix("f"))
    for name in list(schema)[2:]:
        schema = schema.edit(name, frozen=True)
    cutoff = np.quantile(booster().predict(data()[0], output_margin=True), 0.02)
    with tempfile.TemporaryDirectory() as folder:
        _write(folder, rows)
        Path(folder, "rules.toml").write_text(_RULES)
        Path(folder, "schema.toml").write_text(schema.to_toml())
        question = f"review --scale raw --want above:{cutoff:.3g} --by f1"
        question += " --rules rules.toml --schema schema.toml"
        taken, written, peak = _streamed(folder, question)
    sizes = f"{written / 1e9:.1f}", f"{peak / 1e9:.2f}", met("1 GB", peak < 1e9)
    header = "Seconds", "GB written", "Peak GB", "Target"
    table(
        f"A review of {rows:,} rows of 20 features, on all cores",
        header,
        [(f"{taken:.0f}", *sizes)],
    )


def ten_million() -> None:
    """Needs about 20 GB of free disk."""
    lines = []
    for question in ("probe", "recourse --want 1 --features f0", "check --rules rules.toml"):
        with tempfile.TemporaryDirectory() as folder:
            _write(folder, 10_000_000)
            Path(folder, "rules.toml").write_text(_RULES)
            taken, written, peak = _streamed(folder, question)
        sizes = f"{written / 1e9:.1f}", f"{peak / 1e9:.2f}", met("0.81 GB", peak < 0.81e9)
        lines.append((f"`{question}`", f"{taken:.0f}", *sizes))
    header = "Command", "Seconds", "GB written", "Peak GB", "Target"
    table("Ten million rows of 20 features, Paribus on all cores", header, lines)


def review() -> None:
    X, y = paribus.credit_data()
    lines = {
        "probe": "probe new.txt loans.csv",
        "review": "review new.txt loans.csv --want above:0.5 --by Age",
    }
    lines["review, with the previous model"] = lines["review"] + " --previous old.txt"
    with tempfile.TemporaryDirectory() as folder:
        X.to_csv(Path(folder, "loans.csv"), index=False)
        for name, trees in {"old.txt": 50, "new.txt": 100}.items():
            model = LGBMClassifier(n_estimators=trees, verbose=-1).fit(X, y)
            model.booster_.save_model(Path(folder, name))
        _run(folder, lines["review, with the previous model"])  # Compilation is not timed.
        times = {name: seconds(partial(_run, folder, line)) for name, line in lines.items()}
    ratios = {name: taken / times["probe"] for name, taken in times.items()}
    table(
        "The command on `credit_data`, with LightGBM's 100 trees, on all cores",
        ("Command", "Seconds", "Times `probe`", "Target"),
        [(n, f"{times[n]:.1f}", f"{each:.1f}", met("30", each < 30)) for n, each in ratios.items()],
    )
