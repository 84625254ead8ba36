"""The groups of flags that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from paribus.core.errors import InputError

if TYPE_CHECKING:
    from paribus.core.arrays import Name
    from paribus.study.solver import EngineLike


def flag(text: str, metavar: str | None = None) -> object:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def switch(name: str, text: str) -> object:
    return typer.Option(name, help=text, show_default=False)


ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file or folder, or module:object.")
]
DataArgument = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="CSV, TSV, Parquet, xlsx, .npy, images, or lines of text."),
]
Report = Annotated[Path | None, flag("Write a self-contained HTML page.", "FILE.html")]
Want = Annotated[str, flag("A class, above:T (at least T), below:T or between:A:B.", "WHAT")]
PartitionRows = Annotated[int | None, flag("Stream this many rows at a time.", "N")]
Scheduler = Annotated[str | None, flag("Stream on this Dask cluster.", "ADDRESS")]
Progress = Annotated[bool, switch("--progress/--no-progress", "Show progress (the default).")]
Rng = Annotated[int | None, flag("The seed of anything random.", "N")]
Radius = Annotated[float, typer.Option(help="How far a number moves, as a share of its span.")]
Deltas = Annotated[list[str] | None, flag("How far it moves in its own units.", "[NAME=]SIZE")]
Tolerance = Annotated[float | None, flag("The change of the output that counts as none.", "SIZE")]
Around = Annotated[
    float | None,
    flag("Near the rows: how far each amount may be off, of its span (0.02).", "SHARE"),
]
Moving = Annotated[list[str] | None, flag("Near the rows: the amounts that may be off.", "A,B")]
BackgroundFlag = Annotated[
    str | None, flag("A file of baseline rows; or zero, mean, minimum or blur.", "SOURCE")
]


# Saved folders hold the repr of each group of flags, so a later flag stays out of that.
@dataclass(frozen=True)
class ModelFlags:
    output: Annotated[str | None, flag("The class or column under study.", "CLASS")] = None
    scale: Annotated[str | None, flag("probability, raw, points, decision, value.", "SCALE")] = None
    schema: Annotated[Path | None, flag("A schema file, or reference data.", "FILE")] = None
    returns: Annotated[
        str | None,
        flag("What a network or function gives: logits, probabilities or value.", "KIND"),
    ] = None
    classes: Annotated[str | None, flag("The labels of the model's columns.", "A,B")] = None
    trust_model: Annotated[
        bool, switch("--trust-model", "Load a pickle, joblib or torch file, which can run code.")
    ] = False
    rng: Rng = None
    n_jobs: Annotated[int | None, flag("The number of cores; all by default.", "N")] = None
    progress: Progress = True
    inputs: Annotated[
        list[str] | None, flag("The columns of one argument of a module.", "ARGUMENT=A,B")
    ] = field(default=None, repr=False)
    key: Annotated[str | None, flag("The entry of a module's answer.", "NAME")] = field(
        default=None, repr=False
    )
    prompt: Annotated[
        str | None, flag("A prompt with {column} fields, or a file that holds one.", "TEXT")
    ] = field(default=None, repr=False)
    cache: Annotated[Path | None, flag("Keep a function's answers in this file.", "FILE")] = field(
        default=None, repr=False
    )


@dataclass(frozen=True)
class TableFlags:
    id_column: Annotated[str | None, flag("A column to carry into the results.", "NAME")] = None
    drop: Annotated[list[str] | None, flag("A column to leave out.", "NAME")] = None
    separator: Annotated[str | None, flag("The character between cells, tab or space.", "CHAR")] = (
        None
    )
    decimal: Annotated[str | None, flag("The decimal mark: . or ,", "MARK")] = None
    header_line: Annotated[int | None, flag("The line of the header, from 1.", "N")] = None
    no_header: Annotated[
        bool, switch("--no-header", "The file has no names: its columns are 0, 1, 2 and so on.")
    ] = field(default=False, repr=False)
    missing: Annotated[list[str] | None, flag("Another spelling of a missing value.", "TEXT")] = (
        None
    )
    sheet: Annotated[str | None, flag("The sheet of a workbook.", "NAME")] = None
    encoding: Annotated[str, flag("The text encoding; UTF-8 by default.", "NAME")] = "utf-8-sig"
    image_size: Annotated[int | None, flag("Resize image files to N by N pixels.", "N")] = None
    channels_last: Annotated[
        bool, switch("--channels-last", "Give the model image files with their channels last.")
    ] = False
    text_column: Annotated[
        str | None, flag("The column of texts. Without it, each line is a text.", "NAME")
    ] = field(default=None, repr=False)
    text_pair: Annotated[
        str | None, flag("Two columns of texts that the model takes as a pair.", "A,B")
    ] = field(default=None, repr=False)
    channels: Annotated[
        str | None, flag("The names of the channels, for a .npy file of sequences.", "A,B")
    ] = field(default=None, repr=False)


@dataclass(frozen=True)
class FeatureFlags:
    features: Annotated[list[str] | None, flag("The features to ask about.", "A,B")] = None
    tiles: Annotated[int | None, flag("For images: square patches, N pixels a side.", "N")] = None
    pixel: Annotated[list[str] | None, flag("For images: one pixel.", "ROW,COLUMN")] = None
    patch: Annotated[list[Path] | None, flag("For images: a mask to shift.", "FILE")] = None
    overlay: Annotated[
        list[Path] | None, flag("For images: a watermark, whose opacity is its mask.", "FILE.png")
    ] = None
    noise: Annotated[list[Path] | None, flag("For images: a mask to randomise.", "FILE")] = None
    swap: Annotated[
        list[str] | None, flag("For texts: words to swap, as gender=he/his,she/her.", "NAME=A,B")
    ] = field(default=None, repr=False)
    insert: Annotated[
        list[str] | None, flag("For texts: a phrase to add at the end.", "NAME=PHRASE")
    ] = field(default=None, repr=False)
    delete: Annotated[list[str] | None, flag("For texts: words to delete.", "NAME=A,B")] = field(
        default=None, repr=False
    )
    change: Annotated[
        list[str] | None,
        flag(
            "blur, brightness, contrast, jpeg, rotation, drop_sentence or module:object. Values "
            "may follow, as in blur=1,2, or a range, as in rotation=-10:10.",
            "NAME[=VALUES]",
        ),
    ] = field(default=None, repr=False)
    shortcuts: Annotated[
        Path | None, flag("A saved result of shortcuts, whose first place is asked about.", "FILE")
    ] = field(default=None, repr=False)
    place: Annotated[list[str] | None, flag("Another of its places.", "NAME")] = field(
        default=None, repr=False
    )


@dataclass(frozen=True)
class EngineFlags:
    engine: Annotated[str, flag("auto (the default), exact, or queries.", "NAME")] = "auto"
    queries: Annotated[int | None, flag("Ask at N points, and never read the model.", "N")] = None
    design: Annotated[str | None, flag("Where to ask: grid or uniform.", "NAME")] = None
    lipschitz: Annotated[
        list[str] | None, flag("The most that the output changes per unit.", "[NAME=]L")
    ] = None

    def chosen(self) -> "EngineLike":
        from paribus.engines.lines.queries import Design, Queries
        from paribus.study.solver import NEAR_QUERIES

        detailed = self.queries is not None or self.design or self.lipschitz
        if self.engine == "exact" and detailed:
            raise InputError("--engine exact makes no queries. Leave it out, or their flags.")
        if self.engine != "queries" and not (detailed and self.engine == "auto"):
            return cast("EngineLike", self.engine)  # The solver refuses any other name.
        count = NEAR_QUERIES if self.queries is None else self.queries
        return Queries(
            count, cast(Design, self.design or "grid"), amounts("--lipschitz", self.lipschitz)
        )


@dataclass(frozen=True)
class GroupFlags:
    by: Annotated[list[str] | None, flag("Also summarise by these columns.", "A,B")] = None


@dataclass(frozen=True)
class ApprovalFlags(GroupFlags):
    reference: Annotated[
        str | None,
        flag("The group to compare approval rates with; by default the largest.", "NAME"),
    ] = None


@dataclass(frozen=True)
class OutputFlags:
    save: Annotated[Path | None, flag("Write a .csv, .parquet or .json file.", "PATH")] = None
    report: Report = None


@dataclass(frozen=True)
class StreamFlags(OutputFlags):
    save: Annotated[
        Path | None, flag("Write a .csv, .parquet or .json file, or stream to a folder.", "PATH")
    ] = None
    partition_rows: PartitionRows = None
    scheduler: Scheduler = None


def amounts(name: str, given: list[str] | None) -> "Mapping[Name, float] | float | None":
    """One number, or a number for each name, from values such as "5" or "Income=5"."""
    pairs = [each.rpartition("=") for each in given or ()]
    try:
        if len(pairs) == 1 and not pairs[0][1]:
            return float(pairs[0][2])
        sizes: dict[str | int, float] = {feature: float(size) for feature, _, size in pairs}
        return sizes or None
    except ValueError as error:
        raise InputError(f"{name} is {given}. Give a number, or NAME=NUMBER.") from error


def named(name: str, given: list[str] | None) -> list[tuple[str, str]]:
    """From values such as "gender=he,she"."""
    pairs = [each.partition("=") for each in given or ()]
    if wrong := ["".join(each) for each in pairs if not all(map(str.strip, each))]:
        raise InputError(f"{name} is {wrong[0]!r}. Give a name first, as in NAME={wrong[0]}.")
    return [(key.strip(), rest) for key, _, rest in pairs]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with each parameter that is a group replaced by that group's flags."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(command).parameters.values():
        if not dataclasses.is_dataclass(parameter.annotation):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        groups[parameter.name] = parameter.annotation
        parameters += [
            inspect.Parameter(
                each.name, parameter.KEYWORD_ONLY, default=each.default, annotation=each.type
            )
            for each in dataclasses.fields(parameter.annotation)
        ]

    @functools.wraps(command)
    def flattened(**given: Any) -> None:
        grouped = {
            name: group(**{each.name: given.pop(each.name) for each in dataclasses.fields(group)})  # type: ignore[operator]
            for name, group in groups.items()
        }
        command(**given, **grouped)

    flattened.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flattened.__annotations__ = {each.name: each.annotation for each in parameters}
    return flattened
