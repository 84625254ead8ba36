"""Any callable from rows to numbers."""

from collections.abc import Callable

from paribus import _compat
from paribus.core.aliases import Level, TableLike
from paribus.core.fingerprint import fingerprint
from paribus.data.rows import Rows
from paribus.ir.adapter import Adapter
from paribus.models.labels import labelled


class FunctionAdapter(Adapter):
    """`serialise` gives the bytes of a library's model that the function holds."""

    scales = ("value",)

    def __init__(self, obj: object, serialise: Callable[[object], bytes | None]) -> None:
        super().__init__(obj)
        self._serialise = serialise

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        answer = self.obj(rows)
        return answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> Adapter:
        return labelled(self, rows, scale, output)

    def serialised(self) -> bytes:
        return fingerprint(self.obj, self._serialise)


__getattr__ = _compat.names_in(__name__, "Function")
