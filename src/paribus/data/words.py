"""Finding whole words in a text, and writing others in their case."""

import re
import unicodedata
from collections.abc import Iterable


class Finder:
    """Of whole words, longest first. The "don" of "don't" is none, but the "he" of "he's" is."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self.order = sorted(range(len(self.words)), key=lambda at: -len(self.words[at]))
        groups = "|".join(f"({_pattern(self.words[at])})" for at in self.order)
        self.pattern = re.compile(groups, re.IGNORECASE)

    def __call__(self, text: str) -> list[tuple[int, int, int]]:
        """Where each starts and ends, and its place among the words."""
        return [
            (*found.span(), self.order[(found.lastindex or 1) - 1])
            for found in self.pattern.finditer(text)
            if not _touches_mark(text, *found.span())
        ]


def _touches_mark(text: str, start: int, end: int) -> bool:
    before, after = text[max(start - 1, 0) : start], text[end : end + 1]
    return _is_mark(after) or (_is_spaced(text[start]) and _is_mark(before))


def _pattern(word: str) -> str:
    """An accent may be typed in two ways, an apostrophe too, and a phrase may span lines."""
    forms = dict.fromkeys([word, *(unicodedata.normalize(form, word) for form in ("NFC", "NFD"))])
    body = "|".join(r"\s+".join(map(re.escape, form.split())) for form in forms)
    body = re.sub("['\u2019]", "['\u2019]", body)
    before = r"(?<!\w)" * _is_spaced(word[0])
    after = "(?!\\w|(?<=n)['\u2019]t\\b)" * _is_spaced(word[-1])
    return f"{before}(?:{body}){after}"


def _is_spaced(letter: str) -> bool:
    """Whether a word needs a boundary here. Chinese, Japanese and Thai have none between words."""
    script = unicodedata.name(letter, "").partition(" ")[0]
    is_letter = letter.isalnum() or letter == "_" or _is_mark(letter)
    return is_letter and script not in ("CJK", "HIRAGANA", "KATAKANA", "THAI")


def _is_mark(letter: str) -> bool:
    return bool(letter) and unicodedata.category(letter) in ("Mn", "Mc") and letter < "\ufe00"


def in_case_of(found: str, listed: str, new: str) -> str:
    if found == listed:
        return new
    if found.isupper() and len(found) > 1:
        return new.upper()
    if found[0].isupper():
        return new[0].upper() + new[1:]
    return new.lower() if found.islower() else new
