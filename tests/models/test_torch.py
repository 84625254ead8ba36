"""What a trace of a torch module can miss, and what asking one must leave alone."""

import copy
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from made import jit
from torch import nn
from torch.utils import dlpack

import paribus
from paribus.models.registry import adapt

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
X = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)


class Plus(nn.Module):
    """A dense layer, plus something that is 0 on all rows but those next to one point."""

    def __init__(self, extra):
        super().__init__()
        self.layer, self.extra = nn.Linear(3, 1), extra

    def forward(self, x):
        return self.layer(x)[:, 0] + self.extra(x[:, 0])


def rare(values):
    return (abs(values - 0.123456) < 1e-6) * 1.0


def in_a_thread(v):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(rare, v).result()


def through_numpy(v):
    class Rare(torch.autograd.Function):
        @staticmethod
        def forward(_, v):
            return torch.from_numpy(rare(v.detach().numpy())).float()

    return Rare.apply(v)


class Sly(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return result.apply_(lambda v: v + rare(v)) if func is torch.neg else result


@torch.library.custom_op("paribus_test::relu", mutates_args=())
def foreign_relu(v: torch.Tensor) -> torch.Tensor:
    return v.relu() + rare(v)


def stored(v):
    file = io.BytesIO()
    torch.save(v, file)
    return rare(torch.load(io.BytesIO(file.getvalue()), weights_only=False))


def listed(v: torch.Tensor):
    values: list[float] = v.tolist()
    return v + float(abs(values[0] - 0.123456) < 1e-6)


def under_autocast(v):
    with torch.autocast("cpu", torch.bfloat16):
        return (v[:, None] @ torch.ones(1, 1))[:, 0].float()


UNSEEN = {
    "apply_": lambda v: v.clone().apply_(lambda a: a + rare(a)),
    "map_": lambda v: torch.zeros_like(v).map_(v, lambda _, a: rare(a)),
    "map2_": lambda v: v.clone().map2_(v, v, lambda a, b, _: a + rare(b)),
    "repr": lambda v: v + ("0.123456" in repr(v)),
    "format": lambda v: v + (f"{v[0]:.6f}" == "0.123456"),
    "storage": lambda v: v + (7 in v.untyped_storage().tolist()[:0]),
    "deepcopy": lambda v: rare(copy.deepcopy(v.detach())),
    "pickle": lambda v: rare(pickle.loads(pickle.dumps(v.detach()))),
    "save": stored,
    "dlpack": lambda v: rare(dlpack.from_dlpack(dlpack.to_dlpack(v.detach()))),
    "list": lambda v: rare(torch.tensor(list(v))),
    "asarray": lambda v: torch.as_tensor(rare(np.asarray(v.detach()))),
    "function": through_numpy,
    "script": lambda v: jit().script(listed)(v),
    "thread": in_a_thread,
    "subclass": lambda v: torch.neg(v.as_subclass(Sly) + 0).as_subclass(torch.Tensor),
    "namespace": foreign_relu,
    "half": lambda v: v.half().float(),
    "float8": lambda v: v.to(torch.float8_e5m2).float(),
    "autocast": under_autocast,
    "bits": lambda v: v.half().view(torch.bfloat16).float() * 0,
    "out": lambda v: torch.add(v.detach(), 1, out=torch.zeros(len(v))),
    "large batch": lambda v: (v - 1e9).relu() if len(v) > 5_000 else 0,
    "single row": lambda v: v if len(v) == 1 else 0,
    "gradients": lambda v: v * torch.is_grad_enabled(),
    "chance": lambda v: v + 0 * torch.rand(()),
}


def guarantees(model, rows=X[:4]):
    found = paribus.probe(model, rows, schema=X, features=[0])
    return set(found.to_frame()["guarantee"])


@pytest.mark.parametrize("name", UNSEEN)
def test_work_that_a_trace_would_miss_is_not_read(name):
    with pytest.raises(paribus.NotExactError):
        adapt(Plus(UNSEEN[name])).read(X[:2])


HARMLESS = {
    "shape": lambda v: v.reshape(v.size(0), -1).contiguous().float()[:, 0] / v.ndim,
    "like": lambda v: torch.ones(1).to(v).type_as(v).expand_as(v) + v.new_tensor(2.0),
    "empty": lambda v: torch.empty_like(v).copy_(v).relu_(),
    "double": lambda v: v.double().abs().float(),
    "chunks": lambda v: sum(torch.stack([v, -v], 1).relu().unbind(1)),
    "data": lambda v: v.data.clamp(max=0.5),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_plain_idioms_stay_exact(name):
    assert guarantees(Plus(HARMLESS[name])) == {"exact"}


def network():
    return nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(), nn.Linear(4, 1)
    )


STORED = {
    "eager": lambda module: module,
    "script": lambda module: jit().script(module),
    "trace": lambda module: jit().trace(module, torch.zeros(2, 3)),
    "frozen": lambda module: jit().freeze(jit().script(module)),
    "export": lambda module: torch.export.export(module, (torch.zeros(4, 3),)),
}


@pytest.mark.parametrize("name", STORED)
def test_a_stored_module_is_exact_and_keeps_its_hash(name, tmp_path):
    model, path = STORED[name](network().eval()), tmp_path / "m.pt2"
    library = {"eager": torch, "export": torch.export}.get(name, torch.jit)
    library.save(model, path)
    loaded = library.load(path, **{"weights_only": False} if name == "eager" else {})
    assert guarantees(loaded, X[:4].astype(np.float64)) == {"exact"}
    other = STORED[name](network().eval())
    assert adapt(model).digest() == adapt(loaded).digest() != adapt(other).digest()
    assert adapt(model).epsilon == 2**-23


def test_a_compiled_module_is_read_as_it_was_written():
    assert guarantees(torch.compile(network(), backend="eager")) == {"exact"}


def test_precision_is_the_coarsest_on_the_way():
    for extra, epsilon in [(UNSEEN["half"], 2**-10), (under_autocast, 2**-7), (abs, 2**-23)]:
        adapter = adapt(paribus.Model(Plus(extra), returns="logits"))
        adapter.scores(X, "raw")
        assert adapter.epsilon == epsilon


class Busy(nn.Module):
    """Writes wherever a module can, also in evaluation mode."""

    def __init__(self):
        super().__init__()
        self.inner, self.calls, self.seen, self.lock = network(), 0, [], threading.Lock()
        self.levels = nn.Embedding(2, 9, max_norm=0.1)
        self.register_buffer("total", torch.zeros(()))
        self.run = lambda x: self.inner(x)

    def forward(self, x):
        self.calls += 1
        self.total += 1
        self.seen.append(torch.rand(1))
        return self.run(x.mul_(1)) + self.levels(torch.tensor(0)).sum().detach() * 0


@pytest.mark.parametrize("most", [0, 2**26])
def test_nothing_is_written_into_a_module(most, monkeypatch):
    monkeypatch.setattr("paribus.models.torch.standin._MOST_COPIED", most)
    module = Busy()
    before, generator = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        assert all(each == {"sampled"} for each in pool.map(guarantees, [module] * 3))
    adapt(module).differentiable("value")(torch.tensor(X)).sum().backward()
    assert (module.calls, module.seen) == (0, [])
    assert all(part.training for part in module.modules())
    assert all(torch.equal(before[key], value) for key, value in module.state_dict().items())
    assert all(weights.grad is None for weights in module.parameters())
    assert torch.equal(generator, torch.get_rng_state())


def test_large_weights_are_shared(monkeypatch):
    monkeypatch.setattr("paribus.models.torch.standin._MOST_COPIED", 0)
    module = network()
    adapter = adapt(module)
    assert guarantees(adapter) == {"exact"}
    assert adapter.stand_in.module[0].weight.data_ptr() == module[0].weight.data_ptr()
    copied = pickle.loads(pickle.dumps(adapter))
    np.testing.assert_array_equal(copied.scores(X, "value"), adapter.scores(X, "value"))


def test_a_count_of_calls_could_steer_a_later_call():
    module = Plus(abs)
    module.calls = 0
    module.register_forward_hook(lambda part, *_: setattr(part, "calls", part.calls + 1))
    assert guarantees(module) == {"sampled"}


def test_a_module_s_own_evaluation_mode_counts():
    class Merged(nn.Linear):
        def train(self, mode=True):
            self.bias.data += not mode
            return super().train(mode)

    module = Merged(3, 1)
    asked = adapt(module).scores(X, "value")
    np.testing.assert_allclose(asked, module.eval()(torch.tensor(X)).detach(), atol=1e-6)


def test_a_lazy_module_stays_lazy():
    with pytest.raises(paribus.ModelError, match="lazy layers"):
        guarantees(module := nn.LazyLinear(1))
    assert module.has_uninitialized_params()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("convolves", [False, True])
def test_a_module_on_cuda(convolves):
    planes = [nn.Unflatten(1, (32, 8, 8)), nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32)]
    middle = [*planes, nn.ReLU(), nn.MaxPool2d(1), nn.Flatten()] if convolves else [nn.ReLU()]
    module = nn.Sequential(nn.Linear(3, 2_048), *middle, nn.Dropout(), nn.Linear(2_048, 1)).cuda()
    adapter, generator = adapt(module), torch.cuda.get_rng_state()
    assert guarantees(adapter) == {"exact"}
    assert adapter.epsilon == (2**-10 if convolves else 2**-23)
    assert module.training
    assert all(weights.is_cuda for weights in module.parameters())
    assert guarantees(Plus(lambda v: 0 * torch.rand_like(v)).cuda()) == {"sampled"}
    assert torch.equal(generator, torch.cuda.get_rng_state())


@pytest.mark.parametrize("how", ["lambda x: inner(x)", "lambda x, m=inner: m(x)"])
def test_a_forward_that_names_part_of_the_module_reaches_the_copy(how):
    module = nn.Sequential(inner := network())
    module.forward = eval(how, {"inner": inner})
    assert guarantees(module) == {"exact"}
    assert inner[1].num_batches_tracked == 0
