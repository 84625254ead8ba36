"""Any of captum's attribution classes, run on a copy of the module with all its own layers."""

import inspect
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.attribution import differentiation
from paribus.attribution.job import ExplanationJob, MethodOutput
from paribus.attribution.lookups import folded
from paribus.attribution.methods import custom
from paribus.core.arrays import Array, blocks
from paribus.core.errors import InputError
from paribus.core.seeding import seeded
from paribus.data import paths
from paribus.ir.decisions import DECISION
from paribus.ir.output import batch_size
from paribus.ir.torch_view import TorchView
from paribus.study.study import Study

if TYPE_CHECKING:
    from torch import Tensor

_OVER_BASELINES = ("DeepLiftShap", "GradientShap", "LayerDeepLiftShap", "LayerGradientShap")
"""These take all the baselines at once. The others take one for each row."""
_REMEDY = (
    "Give it its own settings with functools.partial, as in partial(LayerGradCam, layer=net.last), "
    "or run it yourself and give audit its attributions."
)


def _owner(method: object) -> Any:
    """The class or the instance, also behind a `partial` or its bound `attribute`."""
    method = method.func if isinstance(method, partial) else method
    return getattr(method, "__self__", method)


def _kind(method: object) -> type:
    return owner if isinstance(owner := _owner(method), type) else type(owner)


def is_captum(method: object) -> bool:
    return any(each.__module__.startswith("captum.") for each in _kind(method).__mro__)


def name_of(method: object) -> str:
    return _kind(method).__name__


def why_unsupported(study: Study) -> str:
    if study.output.scale == DECISION:
        return differentiation.why_unsupported(study)
    return "" if differentiation.torch_view(study) else "captum's classes need a torch module"


class Captum:
    """It explains the module's own answer, or with a `scale`, that answer on this scale.

    An instance was made for a function of the user's, and explains the scale which that gives.
    """

    def __init__(self, method: object, view: TorchView, scale: str | None = None) -> None:
        from paribus.models.torch.copying import evaluating_copies

        settings = dict(method.keywords) if isinstance(method, partial) else {}
        inner, (owner, self.settings) = evaluating_copies(view.original, (_owner(method), settings))
        self.name, self.view, self.module = name_of(method), view, view.around(inner)
        self.scale, self.evaluations = scale or view.scale, 0
        inner.register_forward_hook(self._count)
        with custom.failing_as(self.name, _REMEDY):
            self.method = self._built(owner) if isinstance(owner, type) else owner
        self.innermost = getattr(self.method, "attribution_method", self.method)
        self.is_checked = isinstance(owner, type)
        for part in (self.method, *vars(self.method).values()):
            for name in ("forward_func", "model") if is_captum(part) else ():
                if getattr(part, name, None) is inner:
                    setattr(part, name, self.module)

    def _count(self, module: Any, given: Any, result: Any) -> None:
        from paribus.models.torch.standin import tensors_in

        self.evaluations += next((len(each) for each in tensors_in(result) if each.dim()), 0)

    def _built(self, kind: type) -> Any:
        import captum.attr
        import torch

        takes = inspect.signature(kind).parameters
        own = {name: self.settings.pop(name) for name in takes if name in self.settings}
        if "attribution_method" in takes:
            return kind(**{"attribution_method": captum.attr.Saliency(self.module)} | own)
        if "layer" in takes and "layer" not in own:
            found = [each for each in self.module.modules() if isinstance(each, torch.nn.Conv2d)]
            if not found:
                raise InputError(f"{self.name} needs a layer, and finds no convolution. {_REMEDY}")
            own["layer"] = found[-1]
        if self.scale == self.view.scale:
            return kind(self.module, **own)
        return kind(lambda rows: self.view.convert(self.module(rows), self.scale), **own)

    @property
    def takes(self) -> set[str]:
        return set(inspect.signature(self.innermost.attribute).parameters)

    def require_same_model(self, inputs: "Tensor", scales: tuple[str, ...]) -> None:
        import torch

        with torch.no_grad(), custom.failing_as(self.name, _REMEDY):
            own, theirs = self.module(inputs.clone()), self.method.forward_func(inputs.clone())
            for scale in (self.view.scale, *scales):
                mine = self.view.convert(own, scale)
                if mine.shape == theirs.shape and torch.allclose(mine, theirs, 1e-3, 1e-4):
                    self.scale, self.is_checked = scale, True
                    return
        raise InputError(
            f"This {self.name} was made for a function that answers otherwise than the model. "
            "Make it for the model's own module, or pass its class."
        )

    def __call__(
        self, inputs: "Tensor", baselines: "Tensor | None", target: int, sign: int, size: int
    ) -> Array:
        import torch

        if not self.is_checked:
            self.require_same_model(inputs[:2], ())
        offered = {"target": target, "baselines": baselines, "internal_batch_size": size}
        offered |= _windows(tuple(inputs.shape[1:])) if self.name == "Occlusion" else {}
        if "sliding_window_shapes" in self.settings:
            offered.pop("strides", None)
        given = {name: each for name, each in offered.items() if name in self.takes}
        with (
            custom.failing_as(self.name, _REMEDY),
            torch.inference_mode(False),
            torch.enable_grad(),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Setting (forward, )?backward hooks")
            found = self.method.attribute(inputs.clone().requires_grad_(), **given | self.settings)
            values = np.asarray(found.detach().cpu().double().numpy())
        return values if (values >= 0).all() and "abs" in self.takes else sign * values


def _windows(shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """One cell of a table, or an eighth of each side of an image, with all its channels."""
    if len(shape) == 1:
        return {"sliding_window_shapes": (1,)}
    window = tuple(-(-side // 8) if side in paths.plane_of(shape) else side for side in shape)
    return {"sliding_window_shapes": window, "strides": window}


def run(method: object, job: ExplanationJob) -> MethodOutput:
    study, table, view = job.study, job.table, differentiation.torch_view(job.study)
    assert view is not None
    captum, size = Captum(method, view), batch_size(table.rows)
    inputs, target = view.encode(table.rows.native), differentiation.target_of(study, job.column)
    if not captum.is_checked:
        captum.require_same_model(inputs[:2], study.adapter.scales)

    def against_baselines(row: int) -> Array:
        baselines = view.encode(study.table.decode(job.baselines(row)).native)
        if name_of(captum.innermost) in _OVER_BASELINES:
            twice = baselines[[0, 0]] if len(baselines) == 1 else baselines
            return captum(inputs[[row]], twice, *target, size)[0]  # type: ignore[no-any-return]
        parts = blocks(len(baselines), 1 if "return_input_shape" in captum.takes else size)
        found = [captum(inputs[0 * at + row], baselines[at], *target, size) for at in parts]
        return np.asarray(np.concatenate(found).mean(axis=0))

    with seeded(int(job.rng(0).integers(2**32))), custom.gradients_kept(job):
        if "baselines" in captum.takes and "baselines" not in captum.settings:
            values = np.array(list(map(against_baselines, range(len(table)))))
        else:
            parts = blocks(len(table), size)
            values = np.concatenate([captum(inputs[at], None, *target, size) for at in parts])
    job.evaluations += captum.evaluations
    if view.is_encoded and values.shape == tuple(inputs.shape):
        values = folded(values, study.table, view)
    return MethodOutput(custom.cells(values, job, captum.name), own_scale=captum.scale)
