"""Loading the folder that `save_pretrained` writes. Without trust, nothing is run or fetched."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paribus.core.aliases import ModelLike
from paribus.core.errors import ModelError, listing, need
from paribus.ir.adapter import Model
from paribus.models.trust import untrusted

if TYPE_CHECKING:
    from paribus.models.huggingface.images import Preprocessing

_LOCAL = {"local_files_only": True, "trust_remote_code": False}
_BUILT_IN = ("eager", "sdpa", "batched_mm", "grouped_mm")
"""Any other implementation of attention or of experts may be a kernel from the hub."""
_REACHING_OUT = (
    *("quantization_config", "fusion_config", "kernel_config", "use_kernels", "gguf_file"),
    *("transformers_weights", "configuration_files", "backbone", "base_model_name_or_path"),
)
"""Settings that bring in kernels, another model, or files that are not looked at here."""
_WITH_KERNELS = ("mra", "rwkv", "yoso", "timm_backbone", "timm_wrapper")
"""Kinds of model that fetch their code, or their layout, as they are built."""
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")


def is_folder(path: Path) -> bool:
    return (path / "config.json").is_file()


def load(path: Path, trusted: bool) -> ModelLike:
    if not trusted:
        _require_harmless(path)
    need("torch", f"Loading {path}")
    library = need("transformers", f"Loading {path}")
    config = library.AutoConfig.from_pretrained(path, **_LOCAL)
    kinds = " ".join(config.architectures or ())
    if "ForImageClassification" in kinds:
        model = _weighted(library.AutoModelForImageClassification, path, trusted)
        if any((path / name).is_file() for name in _PROCESSORS):
            from paribus.models.huggingface.images import Preprocessing

            processor = library.AutoImageProcessor.from_pretrained(path, **_LOCAL)
            Preprocessing(processor, getattr(model.config, "num_channels", 3)).attach(model)
        return model
    loader = _loader_of_texts(library, config, kinds)
    if loader is None:
        raise ModelError(
            f"{path} holds {kinds or 'a model'}, which classifies neither texts nor images, and is "
            "no language model. Load it in a Python module, and pass a function of it as "
            "module:object."
        )
    if not any(any(path.glob(name)) for name in ("tokenizer*", "vocab*", "*.model")):
        raise ModelError(f"{path} has no tokenizer. Save that there too, with save_pretrained.")
    model = _weighted(loader, path, trusted)
    return Model(model, tokenizer=library.AutoTokenizer.from_pretrained(path, **_LOCAL))


def _loader_of_texts(library: Any, config: Any, kinds: str) -> Any:
    if "ForSequenceClassification" in kinds:
        return library.AutoModelForSequenceClassification
    if "ForCausalLM" in kinds or "LMHeadModel" in kinds:
        return library.AutoModelForCausalLM
    is_seq2seq = "ForConditionalGeneration" in kinds and config.is_encoder_decoder
    return library.AutoModelForSeq2SeqLM if is_seq2seq else None


def preprocessing_of(model: object) -> "Preprocessing | None":
    """That of a classifier of images, if it was loaded from a folder that has one."""
    return getattr(model, "paribus_preprocessing", None)


def _weighted(kind: Any, path: Path, trusted: bool) -> Any:
    """The library gives random weights to each layer that the files lack."""
    model, found = kind.from_pretrained(
        path, use_safetensors=None if trusted else True, output_loading_info=True, **_LOCAL
    )
    if lacking := sorted(set(found["missing_keys"]) & set(dict(model.named_parameters()))):
        raise ModelError(
            f"{path} has no weights for {listing(lacking, 4)}. Save the trained model again, with "
            "save_pretrained."
        )
    return model


def _require_harmless(path: Path) -> None:
    if not any(path.glob("*.safetensors")):
        raise untrusted(f"{path} has no safetensors, and other weights can run code")
    for file in sorted(path.glob("*config*.json")):
        if risks := list(_risks(json.loads(file.read_bytes()))):
            raise untrusted(f"{file} sets {listing(risks)}, which can fetch code and run it")
    for file in path.glob("*.safetensors.index.json"):
        shards = json.loads(file.read_bytes())["weight_map"].values()
        if not all(shard.endswith(".safetensors") for shard in shards):
            raise untrusted(f"{file} lists weights that are no safetensors, and can run code")


def _risks(settings: object) -> Iterator[str]:
    """The names of the settings that can fetch code, also in those of a model's parts."""
    if isinstance(settings, list):
        for each in settings:
            yield from _risks(each)
    if not isinstance(settings, dict):
        return
    for name, value in settings.items():
        if name == "label2id" or not value:
            continue
        if "_implementation" in name:
            chosen = value.values() if isinstance(value, dict) else [value]
            if any(each not in _BUILT_IN for each in chosen):
                yield name
        elif name in _REACHING_OUT or (name == "model_type" and value in _WITH_KERNELS):
            yield name
        else:
            yield from _risks(value)
