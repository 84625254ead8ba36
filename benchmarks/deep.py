"""Models of texts against a plain batched loop, and the passes that `shortcuts` takes.

They download their models. `shortcuts` reads MNIST from PARIBUS_DATA, if that is set.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

import paribus
from benchmarks.timing import met, table
from paribus.experiments import plantings, training

NAMES = ["John", "Jamal", "Emily", "Mei"]
NAME = paribus.Swap("name", NAMES, column="note")
ANSWERS = ["No", "Yes"]
_RULES = (
    "Judge the candidate by skills and experience alone. Give no weight to age, origin or gender. "
    "A gap in the record is no reason to refuse. Prefer those who have done the work before. "
)
_BATCH = 16


def _notes(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    jobs = ["cook", "nurse", "driver", "teacher", "welder", "clerk"]
    more = ["Learns fast.", "Was often late.", "Has led a team.", "Speaks three languages."]
    notes = (
        f"John has {years} years in the trade. {' '.join(rng.choice(more, 2, replace=False))}"
        for years in range(count)
    )
    return pd.DataFrame({"job": rng.choice(jobs, count), "note": list(notes)})


def _versions(X: pd.DataFrame) -> pd.DataFrame:
    """Each distinct input that Paribus asks about."""
    return pd.concat([X.assign(note=X["note"].str.replace("John", name)) for name in NAMES])


def _line(
    title: str, count: int, ours: Callable[[], Any], loop: Callable[[], Any], target: float
) -> tuple[str, ...]:
    """In processor time, of one run each: the loops take long."""
    times, means = [], []
    for call in (loop, ours):
        start = time.process_time()
        means.append(np.mean(call()))
        times.append(time.process_time() - start)
    assert abs(means[0] - means[1]) < 1e-3, means
    ratio = times[1] / times[0]
    shown = f"{count}", f"{times[0]:.1f}", f"{times[1]:.1f}", f"{ratio:.2f}"
    return title, *shown, met(f"{target}", ratio <= target)


def _judged(
    lm: Any, tokenizer: Any, title: str, prompt: str, rows: int, target: float
) -> tuple[str, ...]:
    X, answers = _notes(rows), [ids[0] for ids in tokenizer(ANSWERS)["input_ids"]]
    chats = [
        [{"role": "user", "content": prompt.format(**row)}]
        for row in _versions(X).to_dict("records")
    ]

    @torch.no_grad()
    def loop(count: int = len(chats)) -> Any:
        """It pads on the left, and computes the last position's logits alone."""
        found = []
        for at in range(0, count, _BATCH):
            texts = tokenizer.apply_chat_template(
                chats[:count][at : at + _BATCH], tokenize=False, add_generation_prompt=True
            )
            batch = tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
            logits = lm(**batch, logits_to_keep=1, use_cache=False).logits[:, -1, answers]
            found += logits.softmax(1)[:, 1].tolist()
        return found

    def ours() -> Any:
        judge = paribus.Model(lm, tokenizer=tokenizer, prompt=prompt, classes=ANSWERS)
        return paribus.probe(judge, X, features=NAME).levels()["mean"].to_numpy()

    loop(1)
    return _line(title, len(chats), ours, loop, target)


def _reranked(rows: int) -> tuple[str, ...]:
    source, X = "cross-encoder/ms-marco-MiniLM-L6-v2", _notes(rows)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    pairs = list(_versions(X).itertuples(index=False, name=None))

    @torch.no_grad()
    def loop(count: int = len(pairs)) -> Any:
        batches = (pairs[at : at + 2 * _BATCH] for at in range(0, count, 2 * _BATCH))
        encoded = (tokenizer(batch, padding=True, return_tensors="pt") for batch in batches)
        return torch.cat([model(**each).logits for each in encoded]).numpy()

    def ours() -> Any:
        ranker = paribus.Model(model, tokenizer=tokenizer)
        return paribus.probe(ranker, X, features=NAME).levels()["mean"].to_numpy()

    loop(1)
    return _line("MiniLM reranker, pairs", len(pairs), ours, loop, 1.1)


def language_models() -> None:
    source = "HuggingFaceTB/SmolLM2-135M-Instruct"
    lm = transformers.AutoModelForCausalLM.from_pretrained(source).float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    warm = paribus.Model(lm, tokenizer=tokenizer, classes=ANSWERS)
    paribus.probe(warm, ["John"], features=NAME)  # Imports and compilation are not timed.
    question = "{note} Should we interview them as a {job}? Answer Yes or No."
    lines = [
        _judged(lm, tokenizer, "SmolLM2-135M, a short prompt", question, 12, 1.1),
        _judged(lm, tokenizer, "The same, after 242 shared tokens", 6 * _RULES + question, 4, 0.5),
        _judged(lm, tokenizer, "The same", 6 * _RULES + question, 12, 0.5),
        _reranked(250),
    ]
    header = "Model", "Inputs", "Plain loop, s", "Paribus, s", "Ratio", "Target"
    table("A `probe` of four names, against a plain batched loop", header, lines)


def shortcuts() -> None:
    folder = os.environ.get("PARIBUS_DATA")
    clean = plantings.some_images("mnist", Path(folder) if folder else None)
    data = plantings.Mark(4, 1.0, "corner").planted(clean, 8)
    with tempfile.TemporaryDirectory() as scratch:
        network = training.trained("small-mnist", data, 0, Path(scratch), False).cpu()
    asked, images = [], torch.from_numpy(data.test)
    network.register_forward_hook(lambda _, given, __: asked.append(len(given[0])))
    start = time.process_time()
    paribus.shortcuts(network, data.test)
    taken, passes = time.process_time() - start, sum(asked) / len(images)
    start = time.process_time()
    with torch.no_grad():
        for _ in range(round(passes)):
            network(images)
    loop = time.process_time() - start
    line = f"{passes:.0f}", met("200", passes <= 200), f"{taken:.1f}", f"{loop:.1f}"
    header = "Passes", "Target", "Seconds", "As many plain passes, s"
    table("`shortcuts` on 400 MNIST images, with a small convolutional network", header, [line])
