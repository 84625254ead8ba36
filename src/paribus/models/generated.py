"""A Network or a Forest as a model of its own. Generated models take this form."""

from paribus.core.aliases import TableLike
from paribus.core.arrays import dense
from paribus.ir import links
from paribus.ir.adapter import Adapter
from paribus.ir.network import Network
from paribus.ir.parsed import ParsedModel


class GeneratedAdapter(Adapter):
    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.obj(dense(rows))

    def read(self, rows: TableLike) -> ParsedModel:
        return ParsedModel(self.obj, dict.fromkeys(self.scales, links.identity))

    @property
    def description(self) -> str:
        return "a generated " + ("ReLU network" if isinstance(self.obj, Network) else "forest")
