import re
import unicodedata


def key(text: object) -> str:
    """A name or a level, without the differences that typing it makes."""
    composed = unicodedata.normalize("NFKC", str(text))
    return re.sub(r"[\s_]+", " ", composed).strip(' "\u200b\ufeff').casefold()


class FillLevel(str):
    """What an imputer calls a missing level. It is a level of its own only if rows hold it."""
