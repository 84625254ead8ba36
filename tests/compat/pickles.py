import pickletools
import re

import paribus


def internal_names(data):
    """The modules of Paribus that a pickle names, and its names that are not public."""
    texts = [text for _, text, _ in pickletools.genops(data) if isinstance(text, str)]
    named = (re.match(r"paribus([.:])(\w+)", text) for text in texts)
    return {each.string for each in named if each and not _is_public(*each.groups())}


def _is_public(separator, name):
    return separator == ":" and name in paribus.__all__
