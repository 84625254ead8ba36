"""Sparing numba the work that nobody needs. That nearly halves the time to compile."""

from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_HOOKS = ("_optimize_final_module", "_finalize_final_module", "_get_module_for_linking")


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Callers link in a kernel's body, and optimise it there. So here that would be done in vain,
    and again at each level of the calls."""

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # It keeps a copy, with the bodies.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # LLVM emits no machine code for it.
        super()._finalize_final_module()


class InnerCompiler(Compiler):  # type: ignore[misc]
    """For a kernel that Python never calls. A numba that lacks the hooks compiles it as usual."""

    def __init__(self, typing: Any, target: Any, library: Any, *more: Any) -> None:
        if library is None and all(hasattr(JITCodeLibrary, name) for name in _HOOKS):
            library = _LinkedOnly(target.codegen(), "inner kernel")
        super().__init__(typing, target, library, *more)


def _usual(given: Any) -> Any:
    plain = types.unliteral(given)
    return types.int64 if plain == types.int32 else plain


def without_literals(dispatcher: Any) -> Any:
    """numba would compile it anew for each constant that a caller passes, even a counter's first
    value, and for each width of integer."""
    template_for = dispatcher.get_call_template

    def get_call_template(arguments: Any, keywords: Any) -> Any:
        return template_for(tuple(map(_usual, arguments)), keywords)

    dispatcher.get_call_template = get_call_template
    return dispatcher
