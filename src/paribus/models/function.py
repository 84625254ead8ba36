"""Any callable from rows to numbers."""

from typing import Any

from paribus.core.model import Adapter


class Function(Adapter):
    scales = ("value",)

    def scores(self, rows: Any, scale: str) -> Any:
        answer = self.obj(rows)
        return answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer
