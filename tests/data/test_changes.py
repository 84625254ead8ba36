"""Changes that the user defines, the built-in ones, and paths that differ for each image."""

import pickle
import random
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter

import paribus
from paribus import Change, InputError, Rule
from paribus.data.words import sentences_in

RNG = np.random.default_rng(0)
IMAGES = RNG.random((5, 3, 8, 8)).astype(np.float32)
WEIGHTS = RNG.normal(size=(3, 8, 8))
TABLE = pd.DataFrame(
    {
        "age": RNG.integers(20, 70, 120),
        "income": RNG.uniform(10, 90, 120),
        "home": pd.Categorical(RNG.choice(["own", "rent"], 120)),
    }
)
TEXTS = ["It came late. It is good.", "Bad.", "Dr. No is good! Truly good.\nBye"]


def of_images(images):
    return np.sin((np.asarray(images) * WEIGHTS).sum(axis=(1, 2, 3)))


def of_table(rows):
    rows = rows.to_pandas() if isinstance(rows, pl.DataFrame) else rows
    assert rows["age"].dtype == np.int64
    return rows["age"] * rows["income"] / 1000 + (rows["home"] == "own")


def praise(texts):
    return [text.count("good") for text in texts]


def older(row, years):
    row["age"] += years
    row["home"] = "own"
    return row


def rolled(image, shift):
    return image.roll(shift, 2) if torch.is_tensor(image) else np.roll(image, shift, 2)


def older_table(years):
    return TABLE.assign(age=TABLE["age"] + years, home="own")


CASES = {
    "images": (of_images, IMAGES, rolled, lambda n: np.roll(IMAGES, n, 3)),
    "tensors": (of_images, torch.tensor(IMAGES), rolled, lambda n: np.roll(IMAGES, n, 3)),
    "frame": (of_table, TABLE, older, older_table),
    "polars": (of_table, pl.from_pandas(TABLE), older, older_table),
    "array": (
        lambda X: X[:, 0] * X[:, 1] ** 2,
        WEIGHTS[0],
        np.roll,
        lambda n: np.roll(WEIGHTS[0], n, 1),
    ),
    "texts": (
        praise,
        TEXTS,
        lambda text, n: text + " good" * n,
        lambda n: [text + " good" * n for text in TEXTS],
    ),
}


@pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
@pytest.mark.parametrize("case", CASES)
def test_listed_values_agree_with_a_plain_loop(case, tmp_path):
    model, X, function, changed = CASES[case]
    findings = paribus.probe(model, X, features=Change("mine", function, [1, 2, 3]))
    outputs = np.array([model(X), *(model(changed(n)) for n in (1, 2, 3))], dtype=float)
    lines = findings.to_frame()
    assert set(lines["guarantee"]) == {"exact"}
    assert lines["lowest"].to_numpy() == pytest.approx(outputs.min(axis=0))
    assert lines["highest"].to_numpy() == pytest.approx(outputs.max(axis=0))
    levels = findings.levels()
    assert levels["level"].tolist() == [1, 2, 3]
    assert levels["mean"].to_numpy() == pytest.approx(outputs[1:].mean(axis=1))
    witness = findings.witness(0, "mine")
    assert np.asarray(model(witness.inputs)) == pytest.approx(witness.outputs)
    findings.save(tmp_path / "saved.json")
    pd.testing.assert_frame_equal(paribus.load(tmp_path / "saved.json").levels(), levels)


@pytest.mark.quick("texts")
@pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_change_has_a_report_and_a_rule(case, tmp_path):
    model, X, function, _ = CASES[case]
    listed = Change("<mine>", function, [1, 2])
    ranged = Change("range", lambda one, n: function(one, round(n)), between=(1, 3))
    paribus.probe(model, X[:2], features=[listed, ranged]).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;mine&gt;" in page and "Each level" in page
    rules = [Rule(each, "flat", tolerance=size) for each in (listed, ranged) for size in (0, 99)]
    report = paribus.check(model, X[:2], rules)
    assert report.to_frame()["status"].tolist() == ["failed", "passed", "failed", "undecided"]
    report.report(tmp_path / "rules.html")
    assert report._tables["curves"]["labels"][0] == ["'(unchanged)'", "1", "2"]


def test_a_range_is_sampled_and_has_a_direction():
    tried = []

    def scaled(income, factor):
        tried.append(factor)
        return income * factor

    change = Change("pay", scaled, between=(0.5, 1.5), column="income")
    X = TABLE[:20]
    lines = paribus.probe(of_table, X, features=change, tolerance=0, schema=TABLE).to_frame()
    assert set(lines["verdict"]) == {"increasing"} and set(lines["guarantee"]) == {"sampled"}
    assert set(lines["value"]) == {1} and (min(tried), max(tried)) == (0.5, 1.5)
    halved = of_table(X.assign(income=X["income"] / 2))
    assert lines["lowest"].to_numpy() == pytest.approx(halved.to_numpy())
    with pytest.raises(paribus.NotExactError, match="only some values"):
        paribus.probe(of_table, X, features=change, engine="exact", schema=TABLE)


def test_the_unchanged_input_stands_beside_the_nearer_end_of_a_range():
    dimmed = Change("dim", np.multiply, between=(0.2, 0.8))
    findings = paribus.probe(lambda X: X.mean(axis=(1, 2, 3)), IMAGES, features=dimmed)
    assert set(findings.to_frame()["verdict"]) == {"increasing"}
    assert findings.witness(0, "dim").values == (0.2, "(unchanged)")


def test_a_readable_model_keeps_its_exact_columns_beside_a_change(risk_model, credit):
    doubled = Change("doubled", lambda amount, n: amount * n, [2, 3, 4], column="Amount")
    X = credit[0].head(150)
    findings = paribus.probe(risk_model, X, features=["Age", doubled, "Home"])
    assert set(findings.summary()["guarantee"]) == {"exact"}
    wanted = risk_model.predict_proba(X.assign(Amount=X["Amount"] * 3))[:, 1].mean()
    assert findings.levels(doubled)["mean"][1] == pytest.approx(wanted)


def test_a_derived_column_follows_a_change():
    X = TABLE.assign(ratio=TABLE["income"] / TABLE["age"])
    schema = paribus.Schema.infer(X).edit("ratio", derived="income / age")
    findings = paribus.probe(
        lambda X: X["ratio"], X, features=Change("older", older, [5]), schema=schema
    )
    assert findings.levels()["mean"][0] == pytest.approx((X["income"] / (X["age"] + 5)).mean())


def test_the_function_gets_a_copy_and_is_called_once():
    calls = []

    def blanked(image, rows):
        calls.append(1)
        image[:, rows.pop()] = 0
        return image

    X, change = IMAGES.copy(), Change("blank", blanked, [[0], [1]])
    findings = paribus.probe(of_images, X, features=change)
    assert np.array_equal(X, IMAGES) and change.values == ([0], [1])
    assert findings.levels()["level"].tolist() == ["[0]", "[1]"]
    assert len(calls) == 2 * len(X) + 4  # Four are made again, to see that they come out the same.


@pytest.mark.parametrize(
    "function",
    [
        lambda image, size: image + size * np.random.normal(size=image.shape),  # noqa: NPY002
        lambda image, size: image + size * random.random(),
        lambda image, size: image + size * torch.rand(1).item(),
        lambda image, size, rng: image + size * rng.normal(size=image.shape),
    ],
)
def test_a_random_change_is_seeded_and_proves_nothing(function):
    def probed(rng):
        return paribus.probe(of_images, IMAGES, features=Change("noise", function, [1]), rng=rng)

    states = random.getstate(), torch.get_rng_state()
    first, again, other = probed(3), probed(3).to_frame(), probed(4).to_frame()
    assert random.getstate() == states[0] and torch.equal(torch.get_rng_state(), states[1])
    assert first.to_frame().equals(again) and not again.equals(other)
    assert set(again["guarantee"]) == {"sampled"}
    line = again.iloc[2]
    replayed = sorted(first.witness(2, "noise").outputs)
    assert replayed == pytest.approx([line["lowest"], line["highest"]])


OWN = np.random.default_rng(3)


def rarely(x, _, draw=None):
    return x + ((draw or OWN.random)() < 1e-9)


class Rarely:
    def __init__(self, generator):
        self.parts = {"generator": generator}

    def __call__(self, x, _):
        return x + (self.parts["generator"].random() < 1e-9)


def closing(generator):
    return lambda x, _: x + (x == 3 and float(torch.rand(1, generator=generator)) < 1e-9)


@pytest.mark.parametrize(
    "function",
    [
        rarely,
        lambda x, value: rarely(x, value),
        partial(rarely, draw=random.Random(0).random),
        partial(rarely, draw=np.random.default_rng(0).random),
        lambda x, _, own=np.random.RandomState(0): x + (own.rand() < 1e-9),  # noqa: B008
        Rarely(random.Random(0)),
        Rarely(np.random.default_rng(0)).__call__,
        closing(torch.Generator()),
    ],
)
def test_a_function_that_draws_from_its_own_generator_is_refused_though_it_seldom_shows(function):
    X = pd.DataFrame({"a": np.arange(120.0)})
    with pytest.raises(InputError, match="generator of its own"):
        paribus.probe(lambda X: X["a"], X, features=Change("rare", function, [1], column="a"))


def _of_torch():
    generator = torch.Generator()
    generator.seed()
    return torch.rand(1, generator=generator).item()


UNSEEDED = {
    "numpy": lambda: np.random.default_rng().random(),
    "legacy": lambda: np.random.RandomState().rand(),
    "python": lambda: random.Random().random(),
    "system": lambda: random.SystemRandom().random(),
    "torch": _of_torch,
}


@pytest.mark.parametrize("draw", UNSEEDED.values(), ids=UNSEEDED)
def test_an_unseeded_generator_proves_nothing_though_it_never_shows(draw):
    X = pd.DataFrame({"a": np.arange(120.0)})
    change = Change("rare", lambda x, _: x + (x >= 100 and draw() < 0), [1], column="a")
    found = paribus.probe(lambda X: X["a"], X, features=change).to_frame()
    assert list(found["guarantee"]) == ["exact"] * 100 + ["sampled"] * 20
    assert not paribus.check(lambda X: X["a"], X, Rule(change, "flat")).passed
    assert sys.getprofile() is None


@pytest.mark.parametrize("draw", UNSEEDED.values(), ids=UNSEEDED)
def test_an_unseeded_generator_is_refused_if_it_shows_in_one_row(draw):
    X = pd.DataFrame({"a": np.arange(120.0)})
    change = Change("rare", lambda x, _: x + (x == 77) * draw(), [1], column="a")
    with pytest.raises(InputError, match="in two ways"):
        paribus.probe(lambda X: X["a"], X, features=change)


def test_entropy_that_is_taken_once_costs_no_proof():
    X = pd.DataFrame({"a": np.arange(120.0), "b": np.where(np.arange(120) % 2, np.nan, 1.0)})
    set_up = cache(UNSEEDED["numpy"])

    def function(row, _):
        set_up()
        return {"a": row["a"] + 1, "b": float("nan")}

    found = paribus.probe(lambda X: X["a"], X, features=Change("once", function, [1]))
    assert set(found.to_frame()["guarantee"]) == {"exact"}


@pytest.mark.parametrize("guarantee", ["exact", "sampled"])
def test_a_generator_that_is_idle_or_seeded_for_each_input_is_allowed(guarantee):
    X, own, calls = pd.DataFrame({"a": np.arange(120.0)}), random.Random(), []

    def function(x, _):
        calls.append(x)
        return x + 1 if guarantee == "exact" else own.seed(x) or x + own.random()

    found = paribus.probe(lambda X: X["a"], X, features=Change("own", function, [1], column="a"))
    assert set(found.to_frame()["guarantee"]) == {guarantee} and len(calls) < 130


@pytest.mark.parametrize(
    ("X", "function", "message"),
    [
        (IMAGES, lambda image, _: image + np.random.default_rng().random(), "in two ways"),
        (IMAGES, lambda image, _: image[0], r"returned shape \(8, 8\)"),
        (IMAGES, lambda image, _: image * np.nan, "finite numbers"),
        (IMAGES, lambda image, _: None, "returned None"),
        (IMAGES, lambda image: image, "failed on row .* with the value 1"),
        (TABLE, lambda row, _: {**row, "agee": 1}, "added or removed 'agee'"),
        (TEXTS, lambda text, _: text.split(), "returned a list for a text"),
    ],
)
def test_a_faulty_function_is_named(X, function, message):
    with pytest.raises(InputError, match=f"function of 'mine'.*{message}"):
        paribus.probe(lambda X: np.zeros(len(X)), X, features=Change("mine", function, [1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Change("a", np.add), "either values"),
        (lambda: Change("a", np.add, [1], between=(0, 1)), "either values"),
        (lambda: Change("a", np.add, []), "no values"),
        (lambda: Change("a", np.add, "abc"), "as a list"),
        (lambda: Change("a", np.add, range(10**12)), "past the limit"),
        (lambda: Change("a", np.add, between=(1, 0)), "the lower first"),
        (lambda: Change(np.add, "a", [1]), "name first"),
        (lambda: Change.jpeg([0]), "from 1 to 100"),
        (lambda: paribus.probe(of_table, TABLE, features=Change.blur()), "changes images"),
        (lambda: paribus.audit(of_images, IMAGES, features=Change.blur()), "only probe and check"),
        (
            lambda: paribus.recourse(
                of_images, IMAGES, want=paribus.Above(0), features=Change.blur()
            ),
            "only probe and check",
        ),
        (
            lambda: paribus.check(of_images, IMAGES, Rule(Change.blur(), "never-increases")),
            "only be 'flat'",
        ),
    ],
)
def test_what_makes_no_sense_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def seen(images, change):
    """The first image as the model gets it, at a change's one value."""
    got = []
    paribus.probe(lambda X: got.append(X) or np.zeros(len(X)), images[:1], features=change)
    return next((batch[0] for batch in got if not np.array_equal(batch[0], images[0])), images[0])


PHOTO = np.array(Image.fromarray(RNG.integers(0, 256, (4, 4, 3), np.uint8)).resize((32, 32)))


@pytest.mark.parametrize(
    ("change", "by_pillow", "gap"),
    [
        (Change.brightness([1.4]), lambda image: ImageEnhance.Brightness(image).enhance(1.4), 1),
        (Change.contrast([0.5]), lambda image: ImageEnhance.Contrast(image).enhance(0.5), 1),
        (Change.blur([1.5]), lambda image: image.filter(ImageFilter.GaussianBlur(1.5)), 1),
        (Change.rotation([30]), lambda image: image.rotate(30, Image.Resampling.BILINEAR), 3),
        (Change.jpeg([100]), lambda image: image, 6),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_built_in_changes_are_pillows_on_any_layout_and_scale(change, by_pillow, gap):
    wanted = np.array(by_pillow(Image.fromarray(PHOTO)), dtype=float)
    as_bytes = seen(PHOTO[None], change)
    assert as_bytes.dtype == np.uint8 and np.abs(as_bytes - wanted).mean() < gap
    assert not np.array_equal(as_bytes, PHOTO)
    floats = seen(np.moveaxis(PHOTO, 2, 0)[None] / np.float32(255), change)
    assert np.abs(255 * np.moveaxis(floats, 0, 2) - as_bytes).max() < 0.51
    assert pickle.loads(pickle.dumps(change))._recorded() == change._recorded()


@given(st.text(st.sampled_from('aB1 .!?\n"。')))
def test_sentences_make_up_their_text(text):
    assert "".join(sentences_in(text)) == text


def test_each_sentence_is_dropped_in_turn():
    assert sentences_in(TEXTS[2]) == ["Dr. No is good! ", "Truly good.\n", "Bye"]
    findings = paribus.probe(praise, TEXTS, features=Change.drop_sentence())
    assert findings.to_frame()["edited"][0] == "It came late. [-It is good.]"
    assert findings.to_frame()["edited"][2].startswith("[-Dr. No is good!] Truly")
    levels = findings.levels()
    assert levels[["level", "rows"]].to_numpy().tolist() == [[1, 3], [2, 2], [3, 1]]
    assert levels["change"].tolist() == pytest.approx([-1 / 3, -1, 0])


def test_a_text_that_no_value_alters_is_untested():
    upper = Change("upper", lambda text, _: text.upper(), [True])
    lines = paribus.probe(praise, ["good", "GOOD"], features=upper).to_frame()
    assert lines["verdict"].tolist() == ["varies", "untested"]


@pytest.mark.quick("overlay-ReLU")
@pytest.mark.parametrize("activation", [torch.nn.ReLU, torch.nn.Tanh, None])
@pytest.mark.parametrize("kind", ["overlay", "patch"])
def test_each_image_may_have_its_own_mask_and_picture(activation, kind):
    torch.manual_seed(0)
    layers = torch.nn.Flatten(), torch.nn.Linear(192, 6), (activation or torch.nn.ReLU)()
    network = torch.nn.Sequential(*layers, torch.nn.Linear(6, 1))
    model = network if activation else lambda X: network(torch.tensor(X))
    masks, pictures = RNG.random((5, 8, 8)) < 0.3, IMAGES[::-1]
    masks[3] = False

    def probed(rows):
        path = paribus.Patch("own", masks[rows])
        if kind == "overlay":
            path = paribus.Overlay("own", pictures[rows], masks[rows])
        X = IMAGES[rows].reshape(-1, 3, 8, 8)
        return paribus.probe(model, X, features=path, schema=IMAGES, tolerance=1e-3)

    whole, columns = probed(slice(None)), ["lowest", "highest", "guarantee"]
    for row in (0, 4):
        alone = probed(row).to_frame()[columns].iloc[0].tolist()
        assert whole.to_frame()[columns].iloc[row].tolist() == pytest.approx(alone, abs=1e-4)
    assert whole.to_frame()["verdict"][3] == "flat"
    moved = np.ptp(whole.witness(4, "own").inputs, axis=0).any(axis=0)
    assert np.array_equal(moved, masks[4])
    with pytest.raises(InputError, match="X has 4 rows"):
        paribus.probe(model, IMAGES[:4], features=paribus.Patch("own", masks))


RULES = """version = 3
[[rule]]
change = "blur"
values = [1, 2]
expect = "flat"
tolerance = 0.2
[[rule]]
feature = "light"
change = "brightness"
between = [0.5, 1.5]
expect = "never-decreases"
accept = "sampled"
[[rule]]
overlay = "logo.png"
expect = "never-increases"
[[rule]]
patch = "logo.png"
expect = "never-decreases"
accept = "sampled"
[[rule]]
pixel = [0, 0]
expect = "flat"
"""


def test_changes_and_paths_stand_in_rule_files_and_flags(cli):
    Path("rules").mkdir()
    Path("rules/images.toml").write_text(RULES)
    logo = np.zeros((8, 8, 4), np.uint8)
    logo[:2, :2] = 255
    Image.fromarray(logo).save("rules/logo.png")
    np.save("images.npy", IMAGES)
    Path("own.py").write_text(
        "import paribus\n"
        "def model(X): return X.mean(axis=(1, 2, 3))\n"
        "flipped = paribus.Change('flipped', lambda image, _: 1 - image, [True])\n"
    )
    result = cli("check own:model images.npy --rules rules/images.toml --save found.json")
    lines = paribus.load("found.json").to_frame()
    assert result.status == 1, result.err
    assert lines["status"].tolist() == ["passed", "passed", "failed", "passed", "failed"]
    assert lines["feature"].tolist() == ["blur", "light", "logo", "logo", "pixel 0,0"]
    flags = "--change jpeg --change rotation=-5:5 --change blur=1 --change own:flipped"
    assert cli(f"probe own:model images.npy {flags} --save found.json").status == 0
    levels = paribus.load("found.json").levels()
    assert levels["level"].tolist() == [10, 30, 75, 1, True]
    assert "Did you mean 'blur'" in cli("probe own:model images.npy --change blurr").err
