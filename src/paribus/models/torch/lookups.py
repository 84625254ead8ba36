"""Following a module's codes to the embeddings that it looks up by them."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from paribus.models.torch.recording import METADATA, name_of
from paribus.models.torch.standin import tensors_in


class Lookups(TorchFunctionMode):  # type: ignore[misc]
    """A *lookup* is a tensor of floats that is made from the codes, or from integers made of them.

    Each is added to `found`, or replaced by the next columns of `supplied`. Without a `fault`, the
    codes reach the module's answer in no other way.
    """

    def __init__(self, codes: list[torch.Tensor], supplied: torch.Tensor | None = None) -> None:
        super().__init__()
        self.codes = {id(each): each for each in codes}
        self.rows = len(codes[0]) if codes else 0
        self.supplied, self.used, self.fault = supplied, 0, ""
        self.found: list[torch.Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), name_of(func)
        given = tensors_in((args, kwargs))
        if name in METADATA or not any(id(each) in self.codes for each in given):
            return result
        made = tensors_in(result)
        writes_elsewhere = any(result is each for each in given) and id(result) not in self.codes
        if not made or writes_elsewhere or name == "__setitem__":
            if name != "__setitem__" or id(args[0]) not in self.codes:
                self.fault = f"the module takes its codes out of sight ({name})"
        elif not any(each.is_floating_point() for each in made):
            self.codes.update({id(each): each for each in made})
        elif result is made[0] and result.shape[:1] == (self.rows,):
            return self._looked_up(result)
        else:
            self.fault = f"the module looks something up in a way that is not read ({name})"
        return result

    def _looked_up(self, result: torch.Tensor) -> torch.Tensor:
        if self.supplied is None:
            self.found.append(result.reshape(self.rows, -1).clone())
            return result
        start, self.used = self.used, self.used + result.numel() // self.rows
        return self.supplied[:, start : self.used].reshape(result.shape).to(result.dtype).clone()
