"""Shortcuts as a page. `findings` and `sections` also serve a document that holds several pages."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.data import paths
from paribus.data.places import Box, unpacked
from paribus.questions.shortcuts.measuring import NEEDED, SUSPECT, UNCLEAR
from paribus.questions.shortcuts.trials import strength
from paribus.report.page import ClassMap, Page, Picture, Section
from paribus.report.text import counted, share
from paribus.study.result import Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TOLD, _PRINTED, _MAPS = 3, 10, 20
_LEAST_TOP = 0.5
"""Of the maps' common scale, so that a clean model's stay pale."""
_TERMS = (
    "Lost is the share of a class's inputs that lose it when {taken}. Gained is the share of other "
    "inputs that get the class when it is pasted in. A class is often lost with a part of the real "
    "thing, so it is the gain that tells of a shortcut: one over a half is suspect. A place "
    "without which most lose the class is needed. The places "
    "were picked on half of the inputs, and measured on the other half. In brackets are 95% "
    "intervals, which hold for all lines at once."
)
_MAP_GUIDES = {
    True: "For each class, the share of other texts that gain it with a word, and of its own that "
    "lose it without. These rough figures are from the half on which the words were picked.",
    False: "For each class, the gain of each window plus half of its loss. Its strongest "
    "place is outlined. These rough figures are from the half on which places were picked.",
}


def page(tables: Tables, provenance: Record, full: bool) -> Page:
    lead = findings(tables, provenance)
    if full:
        return Page("What does each class rest on?", lead, sections(tables, provenance))
    return Page("Shortcuts", lead, [Section("", table=_shown(tables["main"].head(_PRINTED)))])


def findings(tables: Tables, provenance: Record) -> list[str]:
    lines, are_words = tables["main"], "word" in tables["places"]
    suspects = lines[lines["verdict"] == SUSPECT]
    noun = "word" if are_words else "place"
    method = (
        f"Each {noun} was taken out of a class's inputs, and pasted into others, for "
        f"{counted(provenance['rows'], 'input')}."
    )
    told = []
    if len(suspects):
        told.append(
            f"{counted(len(suspects), noun)} can win over most other inputs alone. If that is no "
            "real sign of the class, the model has learned a shortcut."
        )
    else:
        is_open = (lines["verdict"] == UNCLEAR).any()
        told.append(
            f"No {noun} was shown to win over most other inputs."
            + (" Some may, which more inputs would settle." if is_open else "")
            + " That rules out no mark that these inputs lack, or that is spread over an input."
        )
    best = lines[lines["verdict"].isin([SUSPECT, NEEDED])].head(_TOLD)
    best = best if len(best) else lines.head(1)
    return [*told, *(_sentence(line, are_words) for line in best.to_dict("records")), method]


def _sentence(line: Record, is_word: bool) -> str:
    place = repr(line["place"]) if is_word else line["place"]
    return (
        f"Class {line['label']!r}, {place}: {_with_interval(line, 'gained')} of other inputs gain "
        f"the class with it, and {_with_interval(line, 'lost')} of its own lose it without."
    )


def _with_interval(line: Record, name: str) -> str:
    low, high = np.floor(100 * line[f"{name}_low"]), np.ceil(100 * line[f"{name}_high"] - 1e-9)
    return f"{share(line[name], 1)} ({low:.0f} to {high:.0f}%)"


def _shown(lines: pd.DataFrame) -> pd.DataFrame:
    records = lines.to_dict("records")
    shares = {name: [_with_interval(line, name) for line in records] for name in ("lost", "gained")}
    kept = lines[["label", "place", "lost", "gained", "members", "others", "verdict"]]
    return kept.assign(label=kept["label"].map(str), **shares)


def sections(tables: Tables, provenance: Record) -> list[Section]:
    settings, are_words = provenance["settings"], "word" in tables["places"]

    def draw() -> "list[Figure]":
        from paribus.report import places

        return [places.maps([each]) for each in maps_of(tables, settings)]

    taken = "the word is deleted" if are_words else "the place is taken from another input"
    made = [Section("Each class's map", pictures=[Picture(draw, _MAP_GUIDES[are_words])])]
    if len(tables["examples"]):
        made.append(_texts(tables) if are_words else _pictures(tables, settings))
    return [*made, Section("Each place", [_TERMS.format(taken=taken)], _shown(tables["main"]))]


def maps_of(tables: Tables, settings: Record) -> list[ClassMap]:
    """Of the classes with the strongest places."""
    lines, screened, made = tables["main"], tables["maps"], []
    for at, label in lines["label"].drop_duplicates().head(_MAPS).items():
        own, title = screened[screened["label"] == label], f"class {label!r}"
        if "word" in own:
            own = own.sort_values(["gained", "lost"], ascending=False, kind="stable")
            made.append(ClassMap(title, own[["gained", "lost"]].to_numpy(), own["word"].tolist()))
            continue
        plane = paths.plane_of(tuple(settings["shape"]))
        masks = np.array([Box(*box).mask(plane) for box in own[list(Box._fields)].to_numpy()])
        strengths = strength(own["gained"].to_numpy(), own["lost"].to_numpy())
        weights = masks / masks.sum(axis=(1, 2), keepdims=True)  # A small window says more.
        shades = np.tensordot(strengths, weights, 1) / weights.sum(axis=0)
        best = tuple(tables["places"].loc[at, list(Box._fields)])
        made.append(ClassMap(title, shades, settings["channels"], best))
    top = max(_LEAST_TOP, *(each.values.max() for each in made))
    return [replace(each, top=top) for each in made]


def _texts(tables: Tables) -> Section:
    examples = tables["examples"]
    shown = examples[["row", "before", "class_before", "after", "class_after"]]
    words = tables["main"]["place"].to_numpy()[examples["line"]]
    return Section("Before and after", table=shown.assign(word=words)[["word", *shown]])


def _pictures(tables: Tables, settings: Record) -> Section:
    pictures = []
    for at, examples in tables["examples"].groupby("line"):
        line, box = tables["main"].iloc[at], tuple(tables["places"].loc[at, list(Box._fields)])
        draw = partial(_pairs, examples.to_dict("records"), box, settings)
        pictures.append(Picture(draw, _sentence(line.to_dict(), is_word=False)))
    return Section("Before and after", pictures=pictures)


def _pairs(examples: list[Record], box: tuple[int, ...], settings: Record) -> "list[Figure]":
    from paribus.report import places

    plane, figures = paths.plane_of(tuple(settings["shape"])), []
    for each in examples:
        done = "pasted in" if each["way"] == "gained" else "taken out"
        titles = (
            f"row {each['row']}\nclass {each['class_before']!r}",
            f"{done}\nclass {each['class_after']!r}",
        )
        inputs = unpacked(each["before"]), unpacked(each["after"])
        figures.append(places.pair(inputs, titles, box, plane, settings["channels"]))
    return figures
