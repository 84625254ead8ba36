"""What a model's configuration says of its answers."""

from collections import Counter
from typing import Any, Literal

Head = Literal["softmax", "sigmoid", "none"]


def is_classifier(model: object) -> bool:
    return _is_for(model, "ImageClassification") or is_of_texts(model)


def is_of_texts(model: object) -> bool:
    return _is_for(model, "SequenceClassification")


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
