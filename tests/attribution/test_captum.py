"""captum's classes as methods, against captum on the module itself."""

import inspect
from functools import partial

import captum.attr
import numpy as np
import pytest
import torch
from captum.attr import DeepLift, InputXGradient, LayerGradCam, NoiseTunnel, Occlusion, Saliency
from torch import nn

import paribus
from paribus import InputError, Model, attribute

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:captum", "ignore:Setting ")
X = torch.rand(3, 3, 8, 8, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def network():
    torch.manual_seed(0)
    hidden = nn.Conv2d(3, 4, 2, 2), nn.ReLU(), nn.Conv2d(4, 4, 2, 2), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*hidden, nn.Dropout(), nn.Linear(16, 3)).double()


def values(net, method, **options):
    options = {"background": "zero", "output": 2} | options
    return attribute(Model(net, "logits"), X, method=method, **options).values


@pytest.mark.parametrize(
    "made", [lambda _: DeepLift, DeepLift, lambda net: DeepLift(net).attribute]
)
def test_deeplift_sees_the_layers_and_leaves_them_alone(made):
    net = network()
    found = attribute(Model(net, "logits"), X, method=made(net), background="zero", output=2)
    assert net.training
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in net.modules())
    assert all(each.grad is None for each in net.parameters())
    np.testing.assert_allclose(found.values, DeepLift(net.eval()).attribute(X, target=2).detach())
    assert not np.allclose(found.values, values(net, InputXGradient), atol=1e-4)
    assert found.output == "raw score of class 2"
    assert np.abs(found.residuals).max() < 1e-9


@pytest.mark.slow
def test_a_map_of_lower_resolution_is_spread_over_its_pixels():
    net = network().eval()
    small = LayerGradCam(net, net[2]).attribute(X, target=2).detach().numpy()
    wanted = np.kron(small, np.ones((3, 4, 4))) / 48
    for method in (LayerGradCam, LayerGradCam(net, net[2]), partial(LayerGradCam, layer=net[2])):
        np.testing.assert_allclose(values(net, method), wanted, atol=1e-12)
    for form in (small, small[:, 0]):
        np.testing.assert_allclose(values(net, lambda *_, form=form: form), wanted, atol=1e-12)
    maps = {"small": small, "large": wanted}
    table = paribus.audit(Model(net, "logits"), X, attributions=maps, output=2).to_frame()
    scores = table.set_index("method")["auc"]
    np.testing.assert_array_equal(scores["small"], scores["large"])


def test_settings_are_passed_on():
    net, window = network().eval(), {"sliding_window_shapes": (3, 4, 4)}
    wanted = Occlusion(net).attribute(X, target=2, **window)
    np.testing.assert_allclose(values(net, partial(Occlusion, **window)), wanted, atol=1e-6)
    quiet = partial(NoiseTunnel(Saliency(net)).attribute, stdevs=0.0)
    np.testing.assert_allclose(values(net, quiet), values(net, Saliency))


CLASSES = [
    name
    for name, kind in inspect.getmembers(captum.attr, inspect.isclass)
    if issubclass(kind, captum.attr.Attribution)
    and "Attribution" not in name
    and not name.startswith("Neuron")
]


@pytest.mark.quick("Deconvolution", "InputXGradient", "LayerDeepLiftShap", "Lime")
@pytest.mark.parametrize("name", CLASSES)
def test_every_class_runs(name):
    net = network()
    if "LRP" in name:
        net[4], net[5] = nn.Identity(), nn.Identity()
        net = Flattened(net[:4], net[6])
    method = getattr(captum.attr, name)
    if name.startswith("Shapley"):
        method = partial(
            method, feature_mask=torch.arange(4).repeat_interleave(2).expand(1, 3, 8, 8)
        )
    if name in ("LimeBase", "LayerFeaturePermutation"):  # The second can't take a target.
        with pytest.raises(InputError, match=r"functools\.partial"):
            values(net, method)
    else:
        assert np.isfinite(values(net, method)).all()


class Flattened(nn.Module):
    def __init__(self, front, last):
        super().__init__()
        self.front, self.last = front, last

    def forward(self, x):
        return self.last(self.front(x).flatten(1))


def test_the_first_class_of_one_logit_gets_the_opposite_signs():
    net, rows = nn.Linear(2, 1), np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)
    found = attribute(Model(net, "logits"), rows, method=DeepLift, background="zero", output=0)
    np.testing.assert_allclose(found.values, -rows * net.weight.detach().numpy(), rtol=1e-5)


def test_an_instance_for_another_model_and_a_model_without_layers_are_refused():
    other = network()
    other[6].bias.data += 1
    with pytest.raises(InputError, match="answers otherwise"):
        values(network(), Saliency(other.eval()))
    with pytest.raises(InputError, match="torch module"):
        attribute(lambda rows: rows[:, 0, 0, 0], X.numpy(), method=DeepLift)
