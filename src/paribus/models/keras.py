"""Keras 3. On the torch back end a model is a torch module, and is read as one."""

import os
import sys
from pathlib import Path
from typing import Any

from paribus.core.aliases import TableLike
from paribus.core.arrays import dense
from paribus.core.errors import NotExactError, need
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter
from paribus.ir.parsed import ParsedModel
from paribus.models.trust import untrusted


def load(path: Path, trusted: bool) -> Any:
    """A file is the same for every back end, so it gets the one that can be read."""
    if "keras" not in sys.modules:
        need("torch", f"Loading {path}")
        os.environ.setdefault("KERAS_BACKEND", "torch")
    keras = need("keras", f"Loading {path}")
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=not trusted)
    except (ValueError, TypeError) as error:
        if not trusted and "safe_mode" in str(error):
            raise untrusted(f"{path} holds a layer that runs code of its own") from error
        raise


def adapt(model: Any) -> Adapter:
    return _OtherBackEnd(model)


class _OtherBackEnd(Adapter):
    scales = ("value",)
    epsilon = FLOAT32_EPSILON

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.obj.predict_on_batch(dense(rows))

    def read(self, rows: TableLike) -> ParsedModel:
        raise NotExactError("a Keras model is read only on the back end KERAS_BACKEND=torch")
