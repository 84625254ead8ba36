"""The refusal to run code from a model's files."""

from paribus.core.errors import InputError

REMEDY = "Pass --trust-model if you trust its source."


class UntrustedError(InputError):
    """Loading the model could run code, and the user has not said that they trust it."""


def untrusted(risk: str) -> UntrustedError:
    return UntrustedError(f"{risk}. {REMEDY}")
