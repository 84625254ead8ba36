"""Any callable from rows to numbers."""

from paribus.core.aliases import TableLike
from paribus.core.fingerprint import fingerprint
from paribus.ir.adapter import Adapter
from paribus.models import registry


class FunctionAdapter(Adapter):
    scales = ("value",)

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        answer = self.obj(rows)
        return answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer

    def serialised(self) -> bytes:
        return fingerprint(self.obj, registry.serialised_by_library)
