"""Finding whole words and sentences in a text, and writing other words in their case."""

import re
import unicodedata
from collections.abc import Iterable

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Japanese and Chinese, in which each character is taken for a word."""
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0971-\u0dff])"
"""With accents, and the vowel signs of Indic scripts, which Python takes for no letters."""
_WORD = re.compile(rf"{_LETTER}+(?:['\u2019-]{_LETTER}+)*|[{_UNSPACED}]|[^\w\s]+")
_SENTENCE_END = re.compile(
    r"""[.!?\u2026]+["'\u2019\u201d)\]]*\s+|[\u3002\uff01\uff1f]+\s*|\n\s*"""
)
_NO_END = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e|[A-HJ-Z])|(?:^|\n)\s*\d+)$")
"""What a full stop follows without ending a sentence: a title, an initial, an item's number."""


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
    before = r"(?<!\w)" if _is_spaced(word[0]) else ""
    after = "(?!\\w|(?<=n)['\u2019]t\\b)" if _is_spaced(word[-1]) else ""
    return f"{before}(?:{body}){after}"


def _is_spaced(letter: str) -> bool:
    """Whether a word needs a boundary here. Chinese, Japanese and Thai have none between words."""
    script = unicodedata.name(letter, "").partition(" ")[0]
    is_letter = letter.isalnum() or letter == "_" or _is_mark(letter)
    return is_letter and script not in ("CJK", "HIRAGANA", "KATAKANA", "THAI")


def would_join(left: str, right: str) -> bool:
    """Whether two texts, with nothing between them, would make one word of two."""
    return bool(left and right) and _is_spaced(left[-1]) and _is_spaced(right[0])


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


def words_in(text: str) -> list[str]:
    """A run of signs, such as "!!" or an emoji, is a word too."""
    return _WORD.findall(text)


def tokens_in(text: str) -> list[str]:
    """What stands between spaces, such as "#ad" or "3.5". Japanese and Chinese have none."""
    return [each for each in text.split() if not re.search(f"[{_UNSPACED}]", each)]


def unpunctuated(token: str) -> str:
    """Without the quotes and round brackets about it, and the signs that end a clause."""
    return token.lstrip("\"'(\u2018\u201c").rstrip("\"').,:;!?\u2019\u201d\u2026")


def sentences_in(text: str) -> list[str]:
    """Each with the space after it. The end of a line ends one too."""
    sentences, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        own = text[start : end.start()]
        goes_on = end[0].rstrip(" ") == "." and _NO_END.search(own)
        if own.strip() and not goes_on:
            sentences.append(text[start : end.end()])
            start = end.end()
    return [*sentences, text[start:]] if text[start:] else sentences


def without_sentence(text: str, number: int) -> str:
    """They count from 1. A text that has fewer stays as it is."""
    sentences = sentences_in(text)
    kept = "".join(each for at, each in enumerate(sentences, 1) if at != number)
    return kept.rstrip() if number == len(sentences) else kept
