"""The versions of what Paribus stores, and the steps that bring an older one up to date."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from paribus.core.errors import InputError

Document: TypeAlias = dict[str, Any]
"""What a file holds, with its version under the key "version"."""
Migration: TypeAlias = Callable[[Document], Document]
"""From a document of one version to that of the next. It need not set the version."""


def unchanged(document: Document) -> Document:
    """The migration to a version that only adds what older releases would misread."""
    return document


@dataclass(frozen=True)
class Format:
    """The first migration leads from version 1 to 2. Append one to raise the version."""

    name: str
    migrations: tuple[Migration, ...] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def version_of(self, document: Mapping[str, Any], place: object) -> int:
        """The document's version, if this release can read it."""
        found = document.get("version")
        if type(found) is not int or found < 1:
            raise InputError(
                f"{place} has version {found!r}, which no {self.name} has. Restore the whole "
                f"number that it was written with; the latest is {self.version}."
            )
        if found > self.version:
            raise InputError(
                f"{place} has format version {found}, and this Paribus reads a {self.name} up to "
                f"version {self.version}. Upgrade Paribus."
            )
        return found

    def upgraded(self, document: Mapping[str, Any], place: object) -> Document:
        """The document as the latest version has it. `place` names it in an error."""
        current = dict(document)
        for migration in self.migrations[self.version_of(document, place) - 1 :]:
            current = migration(current)
        return current | {"version": self.version}
