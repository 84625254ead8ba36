"""PMML files, asked through PyPMML. They are not read, so amounts are sampled."""

import json
import pickle
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, blocks
from paribus.core.errors import InputError, ModelError, NotExactError, first_line, listing, need
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter
from paribus.ir.decisions import DECISION
from paribus.ir.parsed import ParsedModel
from paribus.models.categories import Levels, as_pandas
from paribus.models.estimator import predicted

_BATCH = 10_000
"""Rows go to the scorer as one text, which this keeps to a few megabytes."""
_TYPES = {"integer": lambda text: int(float(text)), "double": float, "float": float}


def adapt(model: Any) -> Adapter:
    if not hasattr(model, "inputFields"):
        raise ModelError(f"A {type(model).__name__} is not a model. Pass a pypmml.Model.")
    return PmmlAdapter(model)


def load(path: Path) -> Adapter:
    content = path.read_bytes()
    _listed_values(content)
    need("pypmml", f"Loading {path}")
    content = ElementTree.canonicalize(content).encode()  # The scorer takes any file for UTF-8.
    return PmmlAdapter(_scorer(content), content)


def _scorer(content: bytes) -> Any:
    import pypmml

    try:
        pypmml.PMMLContext.getOrCreate()
    except Exception as error:
        raise InputError(
            f"PMML is scored in Java, which does not start ({first_line(error)}). Install Java 8 "
            "or later, or set JAVA_HOME."
        ) from error
    model = pypmml.Model.fromBytes(content)
    model.setSupplementOutput(True)  # Or it gives only the outputs that the file lists.
    return model


def _listed_values(content: bytes) -> dict[str, list[str]]:
    """The valid values of each field. A document type could make the scorer open other files."""
    parser, values, open_fields = expat.ParserCreate(), dict[str, list[str]](), list[str]()

    def refuse(*_: object) -> None:
        raise ValueError("it declares a document type, which PMML has no use for")

    def start(tag: str, given: dict[str, str]) -> None:
        kind = tag.rpartition(":")[2]
        if kind == "DataField":
            open_fields.append(given.get("name", ""))
        elif kind == "Value" and open_fields and given.get("property", "valid") == "valid":
            values.setdefault(open_fields[-1], []).append(given.get("value", ""))

    def end(tag: str) -> None:
        if tag.rpartition(":")[2] == "DataField":
            open_fields.pop()

    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.Parse(content, True)
    return values


def _typed(text: object, kind: str) -> Level:
    if kind == "boolean":
        return str(text).lower() in ("true", "1")
    return _TYPES.get(kind, str)(text)


class PmmlAdapter(Adapter):
    """`content` is the file in UTF-8, where Paribus has loaded it."""

    scales: tuple[str, ...] = ("value",)

    def __init__(self, obj: Any, content: bytes | None = None) -> None:
        super().__init__(obj)
        self.content, self.scorer_in_java = content, obj
        fields = obj.inputFields
        self.names = tuple(str(each.name) for each in fields)
        self.width, self.kinds = len(fields), [str(each.dataType) for each in fields]
        self.are_levels = [str(each.opType) != "continuous" for each in fields]
        if content is None or b'"float"' in content:
            self.epsilon = FLOAT32_EPSILON
        if len(obj.targetNames) > 1:
            raise ModelError(
                f"The PMML model has the targets {listing(obj.targetNames)}. Pass a function that "
                "returns the one that you want to study."
            )
        outputs = [(str(e.feature), e.value, str(e.name)) for e in obj.outputFields]
        self.answer = next((name for kind, _, name in outputs if kind == "predictedValue"), None)
        self.is_classifier = str(obj.functionName) == "classification"
        if self.is_classifier:
            self._find_classes({str(v): name for kind, v, name in outputs if kind == "probability"})
        if self.answer is None and self.scales != ("probability",):
            raise ModelError(
                "The PMML model gives neither a predicted value nor the probability of each "
                "class. Pass the path of its file, or call setSupplementOutput(True) on it."
            )

    def _find_classes(self, shares: dict[str, str]) -> None:
        labels = [str(each) for each in self.obj.classes]
        kind = str(self.obj.targetFields[0].dataType) if self.obj.targetFields else "string"
        self.classes = tuple(_typed(each, kind) for each in labels)
        self.shares = [shares[each] for each in labels if each in shares]
        self.scales = ("probability",) if len(self.shares) == len(labels) else (DECISION,)

    def __getstate__(self) -> dict[str, Any]:
        """The scorer lives in Java, so a worker loads its own."""
        state = {key: value for key, value in vars(self).items() if key != "scorer_in_java"}
        return {**state, "obj": None, "content": self.serialised()}

    def __copy__(self) -> "PmmlAdapter":
        made = object.__new__(type(self))
        vars(made).update(vars(self))
        return made

    @cached_property
    def scorer_in_java(self) -> Any:
        return _scorer(self.serialised())

    def _answers(self, rows: TableLike) -> pd.DataFrame:
        """Through JSON with all digits. PyPMML's own way for frames keeps ten."""
        frame, parts = pd.DataFrame(as_pandas(rows)), []
        columns = [self._cells(frame.iloc[:, at], kind) for at, kind in enumerate(self.kinds)]
        lines = list(zip(*columns, strict=True))
        for block in blocks(len(frame), _BATCH):
            asked = {"columns": self.names, "data": lines[block[0] : block[-1] + 1]}
            parts.append(pd.DataFrame(**json.loads(self.scorer_in_java.predict(json.dumps(asked)))))
        return pd.concat(parts, ignore_index=True)

    @staticmethod
    def _cells(column: pd.Series, kind: str) -> list[Level]:
        cells = column.astype(object).where(column.notna(), None).tolist()
        cells = [each.item() if isinstance(each, np.generic) else each for each in cells]
        if kind == "integer":
            return [int(e) if isinstance(e, float) and e.is_integer() else e for e in cells]
        if kind in ("double", "float", "boolean"):
            return list(cells)
        return [None if each is None else str(each) for each in cells]

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        if scale == DECISION:
            return self.predicts(rows, slice(None))
        chosen = self.shares if self.is_classifier else [self.answer]
        return self._answers(rows)[chosen].to_numpy(np.float64, na_value=np.nan)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        if not self.is_classifier or self.answer is None:
            return None
        labels = self._answers(rows)[self.answer]
        if labels.isna().any():
            raise ModelError("The PMML model gives some rows no class. Keep to its valid values.")
        return predicted(labels.to_numpy(object), np.array(self.classes, object), column)

    def read(self, rows: TableLike) -> ParsedModel:
        raise NotExactError("a PMML model is asked, and not read")

    def levels(self, named: bool) -> Levels:
        listed = {} if self.content is None else _listed_values(self.content)
        fields = zip(self.names or (), self.kinds, self.are_levels, strict=True)
        return {
            at: tuple(_typed(each, kind) for each in listed.get(str(name), ()))
            for at, (name, kind, is_level) in enumerate(fields)
            if is_level
        }

    @property
    def description(self) -> str:
        return "a PMML model"

    def serialised(self) -> bytes:
        if self.content is None:
            raise pickle.PicklingError("A loaded PMML model can't be saved. Pass its file's path.")
        return self.content
