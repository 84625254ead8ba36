"""Partitions, resuming and Dask. The model is slowed by a file, so that a kill lands midway."""

import os
import resource
import socket
import subprocess
import sys
import time
from pathlib import Path

import joblib
import made
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import paribus
from paribus.streaming.cluster import on_dask

X, _ = made.table(rows=1_200)
MODEL = """
import pathlib, time
import numpy as np

def f(X):
    while pathlib.Path("hold").exists() and len(list(pathlib.Path().glob("out*/part-*"))) >= 2:
        time.sleep(0.02)
    return np.sin(X["size"].fillna(0)) + X["age"] / 50 + (X["home"] == "own")
"""
RANDOM = "probe held:f a.parquet --queries 3 --design uniform --rng 5"
STREAM = f"{RANDOM} --partition-rows 200 --save out"


@pytest.fixture
def whole(cli):
    Path("held.py").write_text(MODEL)
    X.to_parquet("a.parquet")
    assert cli(f"{RANDOM} --save whole.json").status == 0
    return paribus.load("whole.json").to_frame()


def start(line, **options):
    return subprocess.Popen([sys.executable, "-m", *line.split()], **options)


def wait_for_parts(process):
    deadline = time.monotonic() + 120
    while len(list(Path().glob("out*/part-*"))) < 2:
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_whole(whole):
    pd.testing.assert_frame_equal(paribus.load("out").to_frame(), whole, check_exact=True)
    assert len(pd.read_parquet("out")) == len(whole)
    assert not Path("out.partial").exists()


@pytest.mark.quick("probe-a.csv")
@pytest.mark.parametrize("data", ["a.csv", "a.parquet"])
@pytest.mark.parametrize(
    "question", ["probe", "recourse --want above:0.8 --by Home", "check --rules rules.toml"]
)
def test_partitions_do_not_change_the_result(cli, credit, risk_model, question, data):
    risk_model.booster_.save_model("m.txt")
    rows = credit[0][:700]
    rows.to_csv("a.csv", index=False), rows.to_parquet("a.parquet")
    Path("rules.toml").write_text('version = 1\n[[rule]]\nfeature = "Age"\nexpect = "flat"')
    once = cli(f"{question} m.txt {data} --save once.json")
    parts = cli(f"{question} m.txt {data} --save out --partition-rows 300 --report out.html")
    assert parts.status == once.status < 2, parts.err
    pd.testing.assert_frame_equal(*(paribus.load(name).to_frame() for name in ("out", "once.json")))
    assert parts.out.startswith(once.out.partition("Note")[0])


@pytest.mark.slow
def test_a_killed_run_resumes_and_refuses_anything_else(cli, whole):
    Path("hold").touch()
    with start(f"paribus {STREAM}") as process:
        wait_for_parts(process)
        process.kill()
    Path("hold").unlink()
    assert not Path("out").exists()
    made_at = Path("out.partial/part-000000.parquet").stat().st_mtime_ns
    assert "other settings" in cli(f"{STREAM} --radius 0.3").err
    Path("held.py").write_text(MODEL + "# changed")
    assert "another model" in cli(STREAM).err
    Path("held.py").write_text(MODEL)
    X[1:].to_parquet("b.parquet")
    assert "another table" in cli(STREAM.replace("a.parquet", "b.parquet")).err
    assert start(f"paribus {STREAM}").wait() == 0
    assert Path("out/part-000000.parquet").stat().st_mtime_ns == made_at
    assert_whole(whole)


@pytest.mark.slow
def test_a_disk_that_fills_leaves_nothing_that_looks_whole(whole):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = start(f"paribus {STREAM}", preexec_fn=limit, stderr=subprocess.PIPE, text=True)
    assert "Free some space" in process.communicate()[1]
    assert (process.returncode, list(Path().glob("out*/part-*"))) == (2, [])


@pytest.mark.slow
def test_dask_gives_the_same_result_although_a_worker_is_killed(cli, whole, credit, risk_model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", "--host 127.0.0.1 --no-dashboard"
    web = "--dashboard-address 127.0.0.1:0"
    cluster = [start(f"dask scheduler --port {port} {local} {web}")]
    cluster += [start(f"dask worker {address} --nthreads 1 --no-nanny {local} {web}") for _ in "ab"]
    try:
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            with joblib.parallel_config(backend="dask"):
                spread = paribus.probe(risk_model, credit[0]).to_frame()
            assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 1
        assert spread.equals(paribus.probe(risk_model, credit[0]).to_frame())
        Path("elsewhere").mkdir()
        Path("elsewhere/unknown.py").write_text(MODEL)
        run = cli(f"probe elsewhere/unknown.py:f a.parquet --scheduler {address}")
        assert (run.status, "PYTHONPATH" in run.err) == (2, True), run.err
        Path("hold").touch()
        cluster.append(start(f"paribus {STREAM} --scheduler {address}"))
        wait_for_parts(cluster[-1])
        cluster[1].kill()
        Path("hold").unlink()
        assert cluster[-1].wait(120) == 0
    finally:
        for process in cluster:
            process.kill()
            process.wait()
    assert_whole(whole)


def test_a_function_around_a_retrained_model_is_another_model(cli):
    pd.DataFrame({"a": range(200)}).to_parquet("a.parquet")
    source = "from pathlib import Path\ndef f(X): return X.a * float(Path('slope').read_text())"
    Path("wrapped.py").write_text(source)
    runs = []
    for slope in ("1", "1", "-1"):
        Path("slope").write_text(slope)
        runs.append(cli("probe wrapped:f a.parquet --save out --partition-rows 100"))
    assert [run.status for run in runs] == [0, 0, 2]
    assert "Kept from an earlier run in out: 2 partitions." in runs[1].out
    assert "another model" in runs[2].err


@pytest.mark.slow
def test_dask_goes_on_when_every_worker_that_holds_the_model_is_lost(tmp_path):
    def work(mark, first, target):
        if not mark.exists():
            mark.touch()
            os._exit(1)
        return target, "hash"

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **settings) as cluster:
        done = on_dask(work, [(tmp_path / "mark", 0, tmp_path)], cluster.scheduler_address)
        assert list(done) == [(tmp_path, "hash")]
