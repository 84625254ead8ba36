"""Any callable from rows to numbers."""

from typing import Any

from paribus.core.fingerprint import fingerprint
from paribus.ir.adapter import Adapter
from paribus.models import registry


class FunctionAdapter(Adapter):
    scales = ("value",)

    def scores(self, rows: Any, scale: str) -> Any:
        answer = self.obj(rows)
        return answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer

    def serialised(self) -> bytes:
        return fingerprint(self.obj, registry.serialised_by_library)
