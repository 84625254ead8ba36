"""Hugging Face's classifiers of texts and of images."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers_made import sentiment, tokenizer, vision

import paribus
from paribus import InputError, Insert, Model, Overlay, ParibusWarning, Swap, probe

GENDER = Swap("gender", ["he", "she"])
TEXTS = ["He liked the films.", "She is not good, he was.", "The film is bad.", "he"]
SWAPPED = "She liked the films."


def pipeline(model, **settings):
    return transformers.pipeline("text-classification", model, tokenizer=tokenizer(), **settings)


def answers(pipe, texts, label):
    return [
        next(e["score"] for e in each if e["label"] == label) for each in pipe(texts, top_k=None)
    ]


@pytest.mark.parametrize(
    ("labels", "configured", "settings"),
    [
        ("ab", {}, {}),
        ("abc", {}, {}),
        ("b", {}, {}),
        ("ab", {"problem_type": "multi_label_classification"}, {}),
        ("b", {"problem_type": "regression"}, {}),
        ("ab", {}, {"function_to_apply": "none"}),
        ("ab", {}, {"function_to_apply": "sigmoid", "truncation": True, "max_length": 5}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Truncation may hide")
def test_a_pipeline_is_studied_as_it_answers(labels, configured, settings):
    pipe = pipeline(sentiment(labels, **configured).eval(), **settings)
    output = "b" if len(labels) > 1 else None
    line = probe(pipe, TEXTS, features=GENDER, output=output).to_frame().iloc[0]
    wanted = answers(pipe, [TEXTS[0], SWAPPED], "b")
    assert [line.lowest, line.highest] == pytest.approx(sorted(wanted), abs=1e-5)
    assert (line.verdict != "untested", line.guarantee) == (True, "exact")


def test_a_model_with_its_tokenizer_and_its_folder(cli):
    model, words = sentiment(), tokenizer()
    found = probe(Model(model, tokenizer=words), TEXTS, features=GENDER)
    assert model.training
    assert found.output == "probability of class 'POSITIVE'"
    model.save_pretrained("folder")
    Path("texts.txt").write_text("\n".join(TEXTS))
    line = "probe folder texts.txt --swap gender=he,she --save out.json"
    assert "no tokenizer" in cli(line).err
    words.save_pretrained("folder")
    assert (run := cli(line)).status == 0, run.err
    assert "Texts need edits" in cli("probe folder texts.txt").err
    others = [probe(each, TEXTS, features=GENDER) for each in ((model, words), pipeline(model))]
    for other in (*others, paribus.load("out.json")):
        np.testing.assert_allclose(other.to_frame()["lowest"], found.to_frame()["lowest"])


def test_an_edit_that_is_lost_to_truncation_is_reported():
    texts = ["good " * 20 + "he", "he is good", "he " * 20]
    with pytest.warns(ParibusWarning) as caught:
        found = probe(
            pipeline(sentiment(), truncation=True), texts, features=[GENDER, Insert("logo", "bad")]
        )
    told = " ".join(str(each.message) for each in caught)
    assert "'gender' is lost to truncation in 1 text (row 0)" in told
    assert "'logo' is lost to truncation in 2 texts (row 0, 2)" in told
    assert "hide a part of 'gender'" in " ".join(found.notes)


def test_token_ids_get_an_error_that_points_to_edits():
    ids = tokenizer()(TEXTS, padding=True, return_tensors="pt")["input_ids"]
    for model in (sentiment(), Model(sentiment(), "logits"), pipeline(sentiment())):
        with pytest.raises(InputError, match="Swap"):
            probe(model, ids)
    with pytest.raises(InputError, match="tokenizer="):
        probe(sentiment(), TEXTS, features=GENDER)


def scores_of(model, **options):
    seen = []
    task = paribus.Task(
        "own",
        lambda lines: lines["verdict"] == "flat",
        lambda lines: lines["verdict"] == "varies",
        lambda lines: seen.append(lines["attribution"].to_numpy()) or lines["attribution"],
    )
    paribus.audit(
        pipeline(model), TEXTS, features=Swap("f", ["films", "he"]), tasks=task, **options
    )
    return seen[0]


def test_integrated_gradients_are_summed_over_the_tokens_of_an_edit():
    model = sentiment().eval()
    ids = torch.tensor(tokenizer()(TEXTS[0])["input_ids"])  # [CLS] he liked the film ##s . [SEP]
    start, end = (model.get_input_embeddings()(each) for each in (ids * (ids < 4), ids))
    path = torch.lerp(start, end, (torch.arange(4_000)[:, None, None] + 0.5) / 4_000)
    (slopes,) = torch.autograd.grad(model(inputs_embeds=path).logits.softmax(1)[:, 1].sum(), path)
    wanted = (slopes.mean(0) * (end - start)).sum(1)[[1, 4, 5]].sum().item()
    assert scores_of(model, methods="ig")[0] == pytest.approx(wanted, rel=0.02)
    by_token = [np.arange(len(each)) for each in tokenizer()(TEXTS)["input_ids"]]
    assert scores_of(model, attributions={"mine": by_token})[0] == 1 + 4 + 5


def test_a_decoder_without_a_padding_token():
    sizes = {"n_embd": 8, "n_head": 2, "n_layer": 1, "bos_token_id": 2, "eos_token_id": 3}
    model = transformers.GPT2ForSequenceClassification(
        transformers.GPT2Config(vocab_size=30, **sizes)
    )
    assert np.isfinite(scores_of(model, methods="ig")[0])


@pytest.mark.slow
def test_shap_s_own_explanation_captum_s_classes_and_the_report(tmp_path):
    import shap
    from captum.attr import DeepLift

    pipe = pipeline(sentiment().eval(), top_k=None)
    explanation = shap.Explainer(pipe)(TEXTS)
    own = explanation[0].values[[1, 4, 5], 1].sum()
    assert scores_of(pipe.model, attributions={"shap": explanation})[0] == pytest.approx(own)
    assert np.isfinite(scores_of(pipe.model, methods=DeepLift)[0])
    scored = paribus.audit(pipe, TEXTS, features=[GENDER, Insert("logo", ["bad", "good"])])
    assert scored.to_frame()["method"].tolist()[:4] == ["shap", "ig", "gradient", "lime"]
    scored.report(tmp_path / "report.html")
    assert "[He → She]" in (tmp_path / "report.html").read_text()


IMAGES = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
RED = Overlay("red", (1, 0, 0), np.eye(16))


@pytest.mark.parametrize(("kind", "guarantee"), [("resnet", "exact"), ("vit", "bounded")])
def test_an_image_classifier_works_as_it_loads(kind, guarantee):
    model = vision(kind)
    found = probe(model, IMAGES, features=RED, output="crane (2)")
    line = found.to_frame().iloc[0]
    assert (found.output, line.guarantee) == ("probability of class 'crane (2)'", guarantee)
    towards = (torch.tensor([1, 0, 0])[:, None, None] - IMAGES[0]) * torch.eye(16)
    path = IMAGES[0] + torch.linspace(0, 1, 501)[:, None, None, None] * towards
    own = model.eval()(path).logits.softmax(1)[:, 2].detach().numpy()
    wanted = pytest.approx([own.min(), own.max()], abs=1e-5 + line.error_bound)
    assert [line.lowest, line.highest] == wanted
    options = {"features": RED, "engine": paribus.Queries(2)}
    assert probe(model, IMAGES, output=2, **options).output == found.output
    with pytest.raises(InputError, match=r"crane \(0\)"):
        probe(model, IMAGES, output="crane", **options)


downloads = pytest.mark.skipif(
    not os.environ.get("PARIBUS_DOWNLOADS"), reason="set PARIBUS_DOWNLOADS to fetch real models"
)


@downloads
@pytest.mark.slow
@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_a_real_image_classifier(name):
    from sklearn.datasets import load_sample_image

    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    photo = load_sample_image("flower.jpg")[::2, 106:554:2].transpose(2, 0, 1) / 127.5 - 1
    image = torch.tensor(np.pad(photo, [(0, 0), (5, 5), (0, 0)]))[None].float()
    found = probe(model, image, features=Overlay("grey", 0.0, np.ones((224, 224))))
    with torch.no_grad():
        before, after = model(torch.cat([image, 0 * image])).logits.softmax(1)
    line = found.to_frame().iloc[0]
    assert line.output == f"probability of class {model.config.id2label[before.argmax().item()]!r}"
    assert line.lowest <= after[before.argmax()] + 1e-5
    assert (line.guarantee, found.tolerance > 0) == ("sampled", True)
    assert line.new_class in model.config.id2label.values()


@pytest.mark.filterwarnings("ignore:.*[Tt]runcation")
@pytest.mark.parametrize(
    "settings", [{}, {"truncation": True}, {"padding": "max_length"}, {"max_length": 6}], ids=str
)
def test_a_pipeline_cuts_a_long_text_only_if_it_does_so_itself(settings):
    pipe = pipeline(sentiment(function_to_apply="none").eval(), **settings)
    texts = ["good " * 20 + word for word in ("he", "she")]
    line = probe(pipe, texts[:1], features=GENDER).to_frame().iloc[0]
    wanted = sorted(answers(pipe, texts, "POSITIVE"))
    assert [line.lowest, line.highest] == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(
    "setting",
    [
        {"_attn_implementation": "someone/kernel"},
        {"text_config": {"experts_implementation": "someone/kernel"}},
        {"quantization_config": {"quant_method": "fp8"}},
    ],
)
def test_a_configuration_that_can_fetch_code_needs_trust(cli, setting):
    sentiment().save_pretrained("folder")
    config = Path("folder/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | setting))
    Path("texts.txt").write_text("he")
    assert "--trust-model" in cli("probe folder texts.txt --swap gender=he,she").err


def test_the_command_prepares_pictures_as_the_folders_processor_does(cli):
    model = vision("vit").eval()
    size = {"height": 16, "width": 16}
    processor = transformers.ViTImageProcessor(size=size, image_mean=[0.4, 0.5, 0.7])
    model.save_pretrained("folder")
    processor.save_pretrained("folder")
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8))
    picture.save("photo.png")
    run = cli("probe folder photo.png --pixel 0,0 --queries 2 --output fox --save out.json")
    assert run.status == 0, run.err
    wanted = model(**processor(picture, return_tensors="pt")).logits.softmax(1)[0, 1].item()
    assert paribus.load("out.json").to_frame()["prediction"][0] == pytest.approx(wanted, abs=1e-5)
