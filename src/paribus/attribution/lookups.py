"""Attributions through embeddings: from the numbers that they give, back to their columns."""

import numpy as np

from paribus.core.arrays import Array, dense
from paribus.core.errors import InputError
from paribus.data.table import Table
from paribus.ir.torch_view import TorchView


def folded(shares: Array, table: Table, view: TorchView) -> Array:
    """The encoded rows hold their columns first. Each later number goes to the column that moves
    it, which every level is tried to find."""
    width = table.values.shape[1]
    owners = np.zeros((shares.shape[1] - width, width))
    for column, levels in table.levels.items() if len(owners) else ():
        codes = np.arange(len(levels) - 1.0)
        rows = table.moved(np.zeros(len(codes), np.int64), table.axes[column], codes)
        looked_up = dense(view.encode(rows.native).double().cpu())[:, width:]
        owners[:, column] = np.ptp(looked_up, axis=0) > 0
    if (owners.sum(axis=1) > 1).any():
        raise InputError(
            "The module looks up several columns as one, so its gradient can't tell them apart. "
            "Use method='shap'."
        )
    return np.asarray(shares[:, :width] + shares[:, width:] @ owners)
