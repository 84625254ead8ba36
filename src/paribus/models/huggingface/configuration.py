"""What a model's configuration says of its answers."""

from collections import Counter
from typing import Any, Literal

Head = Literal["softmax", "sigmoid", "none"]
NO_LIMIT = 10**9
"""More tokens than any text has."""


def is_classifier(model: object) -> bool:
    return _is_for(model, "ImageClassification") or is_of_texts(model)


def is_of_texts(model: object) -> bool:
    return _is_for(model, "SequenceClassification")


def is_language_model(model: object) -> bool:
    """Causal, or from sequence to sequence."""
    can_generate = getattr(model, "can_generate", None) if hasattr(model, "forward") else None
    return callable(can_generate) and bool(can_generate())


def stated_positions(model: Any) -> int:
    stated = getattr(getattr(model, "config", None), "max_position_embeddings", None) or 0
    return int(stated) if stated > 0 else NO_LIMIT


def positions_of(model: Any) -> int | None:
    """The most tokens that it takes, if it has a table of positions. Else it may take any."""
    for name, part in model.named_modules():
        is_named_so = name.endswith(("position_embeddings", "embed_positions", "wpe"))
        if is_named_so and hasattr(part, "num_embeddings"):
            # Some, such as RoBERTa, count their positions from the padding token's number on.
            skipped = 0 if part.padding_idx is None else part.padding_idx + 1
            return int(min(part.num_embeddings - skipped, stated_positions(model)))
    return None


def _is_for(model: object, task: str) -> bool:
    """By the library's own classes, whose names tell their heads."""
    own = (each for each in type(model).__mro__ if each.__module__.startswith("transformers."))
    return any(f"For{task}" in each.__name__ for each in own)


def head_of(model: Any) -> Head:
    """What turns the logits into the model's answer."""
    config = model.config
    if config.problem_type == "multi_label_classification":
        return "sigmoid"
    return "none" if config.problem_type == "regression" or config.num_labels == 1 else "softmax"


def labels_of(model: Any) -> tuple[str, ...]:
    """Classes that share a name get their numbers too, as ImageNet's two cranes do."""
    names = [str(model.config.id2label.get(at, at)) for at in range(model.config.num_labels)]
    counts = Counter(names)
    return tuple(f"{name} ({at})" if counts[name] > 1 else name for at, name in enumerate(names))
