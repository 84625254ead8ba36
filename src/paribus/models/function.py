"""Any callable from rows to numbers."""

from paribus import _compat
from paribus.core.aliases import Level, TableLike
from paribus.core.fingerprint import Shortcut, fingerprint
from paribus.data.rows import Rows
from paribus.data.texts import TextRows
from paribus.ir.adapter import Adapter
from paribus.models.labels import labelled
from paribus.models.memory import AskedAhead


class FunctionAdapter(Adapter):
    """`serialise` gives the bytes of a library's model that the function holds."""

    scales = ("value",)

    def __init__(self, obj: object, serialise: Shortcut) -> None:
        super().__init__(obj)
        self._serialise = serialise

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        answer = self.obj(rows)
        return answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> Adapter:
        if not isinstance(rows, TextRows) or rows.layout.is_several:
            return labelled(self, rows, scale, output)
        ahead = AskedAhead(self, rows.inputs)
        met = labelled(ahead, rows, scale, output)
        ahead.is_looked_at = False
        return met

    def serialised(self) -> bytes:
        return fingerprint(self.obj, self._serialise)


__getattr__ = _compat.names_in(__name__, "Function")
