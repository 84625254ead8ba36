"""torch modules with layers, settings, dtypes and ways of storing them drawn from torch's lists."""

import inspect

import numpy as np
import torch
from differential.case import Case, RefusedError, pick
from torch import nn

_READ = {"ReLU", "ReLU6", "LeakyReLU", "PReLU", "Hardtanh", "RReLU", "Hardsigmoid"}
_SETTINGS = {
    "inplace": (False, True),
    "negative_slope": (0.01, -0.5, 0.0, 2.0),
    "min_val": (-1.0, -0.1, 0.0),
    "max_val": (0.2, 1.0),
    "init": (0.25, -1.0),
    "threshold": (0.0, 0.3),
    "value": (0.0, -0.7),
    "alpha": (1.0, 0.3),
    "lambd": (0.5, 0.0),
    "dim": (1, -1),
    "p": (0.5, 0.0),
    "kernel_size": (1, 2, 3),
    "stride": (1, 2, 3),
    "padding": (0, 1),
    "dilation": (1, 2),
    "ceil_mode": (False, True),
    "count_include_pad": (False, True),
    "divisor_override": (None, 3),
    "output_size": (1, 2, 3),
    "norm_type": (1.0, 2.0),
    "in_channels": (2,),
    "out_channels": (2, 4),
    "groups": (1, 2),
    "bias": (True, False),
    "padding_mode": ("zeros", "zeros", "reflect", "replicate", "circular"),
    "num_features": (2,),
    "affine": (True, False),
    "track_running_stats": (True,),
    "scale_factor": (2, 1.5),
}


def _names(*families, axes=""):
    listed = (name for each in families for name in getattr(nn.modules, each).__all__)
    unfit = ("Lazy", "Fractional", "Unpool", "Attention", "Sync")
    return [name for name in listed if name.endswith(axes) and not any(u in name for u in unfit)]


def _layer(rng, name):
    kind = getattr(nn, name)
    known = [each for each in inspect.signature(kind).parameters if each in _SETTINGS]
    return kind(**{each: pick(rng, *_SETTINGS[each]) for each in known})


def _case(rng, make, exact, width=4):
    dtype = pick(rng, torch.float64, torch.float64, torch.float32)
    X = torch.tensor(rng.normal(size=(64, width)) * pick(rng, 1, 5), dtype=dtype)
    store = pick(rng, "eager", "eager", "eager", "script", "trace", "frozen", "export")
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(int(rng.integers(2**31)))
            module = make().to(dtype)
            module(X.clone())  # Gives lazy layers their weights, and batch norm its statistics.
            model = _stored(module.eval(), store, X)
            finite = module(X.clone()).isfinite().all()
    except (RuntimeError, ValueError, AssertionError, TypeError, IndexError) as error:
        raise RefusedError from error
    if not finite:
        raise RefusedError

    def predict(rows):
        with torch.no_grad():
            return module(torch.tensor(rows)).numpy()

    settings = {"module": str(module), "dtype": dtype, "store": store}
    options = {"output": 0} if predict(X.numpy()).shape[1] > 1 else {}
    return Case(model, predict, X.numpy(), settings, options, torch.finfo(dtype).eps, exact)


def _stored(module, store, X):
    if store == "export":
        batch = ({0: torch.export.Dim.AUTO},)
        return torch.export.export(module, (X.clone(),), dynamic_shapes=batch)
    if store == "eager":
        return module
    if not hasattr(torch.jit, "script"):
        raise RefusedError
    if store == "trace":
        return torch.jit.trace(module, X.clone(), check_trace=False)
    scripted = torch.jit.script(module)
    return torch.jit.freeze(scripted) if store == "frozen" else scripted


def activations(rng):
    every = [*_names("activation"), "Dropout", "AlphaDropout", "Identity"]
    names = [pick(rng, *pick(rng, every, sorted(_READ))) for _ in range(2)]
    outputs = pick(rng, 1, 3)
    last = pick(rng, nn.Identity(), nn.Sigmoid(), nn.Softmax(1), nn.LogSoftmax(-1))

    def make():
        first, second = (_layer(rng, name) for name in names)
        return nn.Sequential(
            nn.Linear(4, 6), first, nn.LazyLinear(6), second, nn.LazyLinear(outputs), last
        )

    return _case(rng, make, set(names) <= _READ | {"Dropout", "AlphaDropout", "Identity"})


def windows(rng):
    axes = pick(rng, 1, 2, 2, 3)
    families = ("pooling", "padding", "conv", "batchnorm", "instancenorm", "dropout", "upsampling")
    names = [pick(rng, *_names(*families, axes=f"{axes}d")) for _ in range(2)]
    shape = (2, *{1: (7,), 2: (5, 4), 3: (3, 4, 3)}[axes])

    def make():
        first, second = (_layer(rng, name) for name in names)
        front = nn.Linear(3, int(np.prod(shape))), nn.Unflatten(1, shape)
        return nn.Sequential(*front, first, nn.LeakyReLU(), second, nn.Flatten(), nn.LazyLinear(1))

    unread = ("LPPool", "Circular", "InstanceNorm", "Conv")
    return _case(rng, make, not any(each in name for name in names for each in unread), width=3)


DRAWS = {"torch activations": activations, "torch windows": windows}
