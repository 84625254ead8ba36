from pathlib import Path

import numpy as np
import pytest
import slow
import torch
from PIL import Image
from torch import nn

import paribus
from paribus import InputError, Model, Noise, Overlay, Patch, probe, tiles

X = np.random.default_rng(0).random((6, 3, 8, 8))
CORNER = np.zeros((8, 8), bool)
CORNER[:3, :3] = True
MARK = Overlay("mark", np.ones((8, 8)), CORNER)


class Prepared(nn.Module):
    """Resizes and normalises, as users' models do."""

    def __init__(self, last=False):
        super().__init__()
        torch.manual_seed(0)
        hidden = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
        self.layers, self.last = nn.Sequential(*hidden, nn.Linear(100, 3)).double(), last

    def forward(self, x):
        x = x.permute(0, 3, 1, 2) if self.last else x
        return self.layers((nn.functional.interpolate(x, 12, mode="bilinear") - 0.5) / 0.1)


def classifier(**options):
    return Model(Prepared(**options), "logits")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "direction"),
    [
        (Patch("corner", CORNER), CORNER * np.ones_like(X)),
        (MARK, CORNER * (1 - X)),
        ((2, 5), np.outer(np.eye(8)[2], np.eye(8)[5]) * np.ones_like(X)),
    ],
)
def test_paths_are_exact_through_preprocessing(path, direction):
    found = probe(classifier(), X, features=[path], radius=0.5, engine="exact")
    for line in found.to_frame().itertuples():
        t = np.union1d(np.linspace(line.left, line.right, 2_001), [0])
        images = X[line.row] + t[:, None, None, None] * direction[line.row]
        images = images if path is MARK else images.clip(X.min(), X.max())
        scores = Prepared()(torch.tensor(images)).softmax(1).detach().numpy()
        wanted = slow.figures(t, scores[:, scores[t == 0].argmax()], 0, False)
        np.testing.assert_allclose([getattr(line, f) for f in slow.FIGURES], wanted, atol=2e-4)
        assert line.lowest - 1e-12 <= wanted[0] <= wanted[1] <= line.highest + 1e-12


def test_layouts_and_containers_agree():
    wanted = probe(classifier(), X, features=tiles((3, 8, 8), 5)).to_frame()
    assert wanted["feature"][:4].tolist() == ["tile 0,0", "tile 0,5", "tile 5,0", "tile 5,5"]
    for model, images in (
        (classifier(), torch.tensor(X)),
        (classifier(last=True), X.transpose(0, 2, 3, 1)),
    ):
        found = probe(model, images, features=tiles(images.shape[1:], 5)).to_frame()
        np.testing.assert_allclose(found[slow.FIGURES], wanted[slow.FIGURES], atol=1e-9)


def test_flat_along_a_path_does_not_prove_a_region_ignored():
    def contrast(images):
        return images[:, 0, 0, 0] - images[:, 0, 1, 1]

    paths = [Patch("shift", CORNER), Noise("inside", CORNER), Noise("outside", ~CORNER)]
    endless = paribus.Schema.infer(X).edit("pixels", low=-np.inf, high=np.inf)
    found = probe(contrast, X, features=paths, schema=endless)
    assert found.to_frame()["verdict"][:3].tolist() == ["flat", "varies", "flat"]
    assert set(found.to_frame()["guarantee"]) == {"sampled"}
    assert "does not prove" in " ".join(repr(found).split())


def test_whole_numbered_pixels_keep_their_type_and_saturate():
    def brightest(images):
        assert images.dtype == np.uint8
        return images.max(axis=(1, 2, 3))

    images = (X * 255).astype(np.uint8)
    found = probe(brightest, images, features=Patch("all", np.ones((8, 8))), delta=50).to_frame()
    assert set(found["highest"]) == {255}
    assert set(found["guarantee"]) == {"exact"}


def test_a_paths_score_is_the_sum_over_its_pixels():
    seen = []
    task = paribus.Task(
        "own",
        lambda lines: lines["trend"] < 0,
        lambda lines: lines["trend"] > 0,
        lambda lines: seen.append(lines["attribution"]) or lines["attribution"],
    )
    paths = [Patch("corner", CORNER), MARK]
    paribus.audit(classifier(), X, attributions={"mine": X}, features=paths, tasks=task)
    np.testing.assert_allclose(seen[0][::2], X[:, :, CORNER].sum(axis=(1, 2)))
    np.testing.assert_allclose(seen[0][1::2], (X * (1 - X))[:, :, CORNER].sum(axis=(1, 2)))


def test_the_gradient_gets_the_direction_of_a_dark_overlay_right():
    paths = [Overlay("dark", 0, CORNER), Overlay("bright", 1, CORNER)]
    options = {"methods": "gradient", "features": paths, "tasks": "recourse"}
    scored = paribus.audit(lambda images: images.mean(axis=(1, 2, 3)), X, **options)
    assert scored.to_frame()["accuracy"][0] == 1


@pytest.mark.parametrize("last", [False, True])
def test_an_overlay_of_one_colour(last):
    images = X.transpose(0, 2, 3, 1) if last else X
    found = probe(classifier(last=last), images, features=Overlay("teal", (0, 0.5, 1), CORNER))
    covered = found._context.study.table.moved(
        np.array([0]), found._context.neighbourhoods.axes[0], np.ones(1)
    )
    corner = covered.data[0, 0, 0] if last else covered.data[0, :, 0, 0]
    np.testing.assert_allclose(corner, [0, 0.5, 1])


def test_patches_and_noise_stay_within_the_range_of_the_pixels():
    def mean(images):
        assert X.min() <= images.min() <= images.max() <= X.max()
        return images.mean(axis=(1, 2, 3))

    paths = [Patch("all", np.ones((8, 8))), Noise("noise", CORNER)]
    line = probe(mean, X, features=paths, delta=2).to_frame().iloc[0]
    assert (line.lowest, line.highest) == pytest.approx((X.min(), X.max()))


def test_one_image_has_a_tolerance_and_a_change_of_the_top_class_is_told():
    def logits(images):
        return np.column_stack([images[:, :, 0, 0], np.full(len(images), 1.5)])

    paths = [Overlay("blue", (0, 0, 2), CORNER), Overlay("far", 1, ~CORNER)]
    found = probe(Model(logits, "logits", list("rgbx")), X[:1], features=paths)
    assert found.tolerance == pytest.approx(found.to_frame()["prediction"][0] / 100)
    assert found.to_frame()["new_class"].tolist() == ["b", None]
    assert "blue makes it 'b'" in " ".join(repr(found).split())


@pytest.mark.slow
def test_an_audit_of_images_and_its_report(tmp_path):
    scored = paribus.audit(classifier(), X, sample=2, background="blur")
    assert {"shap", "ig", "gradient", "smoothgrad", "lime"} < set(scored.to_frame()["method"])
    scored.report(tmp_path / "report.html")
    assert "Attribution maps" in (tmp_path / "report.html").read_text()


def test_a_twin_that_ignores_a_patch_which_integrated_gradients_highlights():
    wishes = {"shape": "flat", "attribution": 3.0, "method": "ig", "background": "zero"}
    twin = paribus.forge(classifier(), X[0], Patch("corner", CORNER), schema=X, **wishes)
    verified = twin.verify()
    assert verified["twin_verdict"][0] == "flat"
    np.testing.assert_allclose(verified["twin"], verified["wanted"], atol=0.1)


def test_a_mask_of_another_size_is_refused():
    with pytest.raises(InputError, match=r"has shape \(5, 5\)"):
        probe(classifier(), X, features=Patch("small", np.ones((5, 5))))


@pytest.mark.slow
def test_a_folder_of_images_on_the_command_line(cli, tmp_path):
    pixels = (X * 255).astype(np.uint8)
    (tmp_path / "images").mkdir()
    for number, image in enumerate(pixels):
        Image.fromarray(image.transpose(1, 2, 0)).save(f"images/{number}.png")
    Image.fromarray(np.dstack([np.full((8, 8, 3), 255), CORNER * 255]).astype(np.uint8)).save(
        "mark.png"
    )
    np.save("images.npy", pixels / np.float32(255))
    program = torch.export.export(Prepared().float(), (torch.zeros(2, 3, 8, 8),))
    torch.export.save(program, "model.pt2")
    wanted = probe(classifier(), pixels / 255, features=MARK).to_frame()
    for data in ("images.npy", "images"):
        flags = "--trust-model --returns logits --overlay mark.png --save a.json --report a.html"
        assert cli(f"probe model.pt2 {data} {flags}").status == 0
        found = paribus.load("a.json").to_frame()
        np.testing.assert_allclose(found[slow.FIGURES], wanted[slow.FIGURES], atol=1e-5)
        assert set(found["guarantee"]) == {"exact"}
    assert found["id"][1] == "1.png"


def test_a_folder_of_classes_with_an_overlay_of_the_original_size(cli):
    for name in ("cats/a.png", "dogs/b.bmp"):
        Path("photos", name).parent.mkdir(parents=True)
        Image.new("RGB", (20, 20), (51, 51, 51)).save(Path("photos", name))
    Image.new("RGBA", (20, 20), "white").save("logo.png")
    Path("bright.py").write_text("def f(X): return X.mean(axis=(1, 2, 3))")
    run = cli("probe bright:f photos --image-size 8 --overlay logo.png --save out.json")
    assert run.status == 0, run.err
    found = paribus.load("out.json").to_frame()
    assert found["id"].tolist() == ["cats/a.png", "dogs/b.bmp"]
    np.testing.assert_allclose(found[["lowest", "highest"]], [[0.2, 1]] * 2, rtol=1e-6)
    np.save("bytes.npy", np.arange(96, dtype=np.uint8).reshape(2, 3, 4, 4))
    assert "not scaled" in cli("probe bright:f bytes.npy").err


def test_one_pixel_needs_no_list_and_an_overlay_on_another_scale_is_refused():
    images = np.random.default_rng(0).random((3, 1, 4, 6))
    found = probe(lambda X: X[:, 0, 1, 5], images, features=(1, 5)).to_frame()
    assert found["verdict"].tolist() == ["increasing"] * 3
    with pytest.raises(paribus.InputError, match="Use one scale"):
        probe(lambda X: X[:, 0, 1, 5], images, features=Overlay("mark", 255, np.ones((4, 6))))
