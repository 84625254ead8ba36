"""Loading the folder that `save_pretrained` writes. Nothing in it is run, and nothing fetched."""

from pathlib import Path

from paribus.core.aliases import ModelLike
from paribus.core.errors import ModelError, need
from paribus.ir.adapter import Model
from paribus.models.trust import untrusted


def is_folder(path: Path) -> bool:
    return (path / "config.json").is_file()


def load(path: Path, trusted: bool) -> ModelLike:
    if not trusted and not any(path.glob("*.safetensors")):
        raise untrusted(f"{path} has no safetensors, and other weights can run code")
    need("torch", f"Loading {path}")
    library = need("transformers", f"Loading {path}")
    local = {"local_files_only": True, "trust_remote_code": False}
    kinds = " ".join(library.AutoConfig.from_pretrained(path, **local).architectures or ())
    weights = local | {"use_safetensors": None if trusted else True}
    if "ForImageClassification" in kinds:
        return library.AutoModelForImageClassification.from_pretrained(path, **weights)
    if "ForSequenceClassification" not in kinds:
        raise ModelError(
            f"{path} holds {kinds or 'a model'}, which classifies neither texts nor images. Load "
            "it in a Python module, and pass a function of it as module:object."
        )
    if not any(any(path.glob(name)) for name in ("tokenizer*", "vocab*", "*.model")):
        raise ModelError(f"{path} has no tokenizer. Save that there too, with save_pretrained.")
    model = library.AutoModelForSequenceClassification.from_pretrained(path, **weights)
    return Model(model, tokenizer=library.AutoTokenizer.from_pretrained(path, **local))
