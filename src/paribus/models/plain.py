"""A Network or a Forest as a model of its own. Generated models take this form."""

from typing import Any

from paribus.core import links
from paribus.core.arrays import dense
from paribus.core.model import Adapter
from paribus.core.network import Network
from paribus.core.reading import Reading


class Plain(Adapter):
    def scores(self, rows: Any, scale: str) -> Any:
        return self.obj(dense(rows))

    def read(self, rows: Any) -> Reading:
        return Reading(self.obj, dict.fromkeys(self.scales, links.identity))

    @property
    def description(self) -> str:
        return "a generated " + ("ReLU network" if isinstance(self.obj, Network) else "forest")
