"""Tiny Hugging Face models with random weights, of the classes that real ones have."""

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WORDS = "[PAD] [UNK] [CLS] [SEP] he she his her film is was good bad not a the liked it . , ##s"


def tokenizer(limit=16):
    vocabulary = {word: at for at, word in enumerate(WORDS.split())}
    core = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    core.normalizer, core.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.BertPreTokenizer()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="[PAD]",
        model_max_length=limit,
        model_input_names=["input_ids", "attention_mask"],
    )


def sentiment(labels=("NEGATIVE", "POSITIVE"), **settings):
    torch.manual_seed(0)
    sizes = {"dim": 8, "n_heads": 2, "n_layers": 1, "hidden_dim": 8, "initializer_range": 0.6}
    config = transformers.DistilBertConfig(
        vocab_size=30,
        id2label=dict(enumerate(labels)),
        label2id={name: at for at, name in enumerate(labels)},
        **sizes,
        **settings,
    )
    return transformers.DistilBertForSequenceClassification(config)


def vision(kind, labels=("crane", "fox", "crane")):
    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(labels))}
    if kind == "resnet":
        config = transformers.ResNetConfig(
            embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1], **names
        )
        return transformers.ResNetForImageClassification(config)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 8}
    config = transformers.ViTConfig(
        num_hidden_layers=1, num_attention_heads=2, initializer_range=0.1, **sizes, **names
    )
    return transformers.ViTForImageClassification(config)
