"""Modules with several arguments, embeddings and dicts for answers, and Keras models."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import DeepLift
from torch import nn

import paribus
from paribus import InputError, Model, ModelError, attribute, probe

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "home": RNG.integers(3, size=120),
        "income": RNG.normal(size=120),
        "job": pd.Categorical(RNG.choice(["temp", "fixed"], 120), ["temp", "fixed"]),
        "age": RNG.integers(18, 90, 120),
    }
)
INPUTS = {"codes": ["home", "job"], "numbers": ["income", "age"]}


class Tabular(nn.Module):
    def __init__(self, way="separate", activation=nn.ReLU):
        super().__init__()
        torch.manual_seed(0)
        self.way, self.tables = way, nn.ModuleList([nn.Embedding(5, 2), nn.Embedding(2, 2)])
        self.register_buffer("offsets", torch.tensor([0, 3]))
        self.layers = nn.Sequential(nn.Linear(6, 16), activation(), nn.Linear(16, 1))
        self.double()

    def embedded(self, numbers, codes):
        if self.way == "cast":
            codes = codes.long()
        if self.way == "offsets":
            return self.tables[0](codes + self.offsets).flatten(1)
        if self.way == "one hot":
            return nn.functional.one_hot(codes, 3)[..., :2].flatten(1).double()
        found = torch.cat([table(codes[:, at]) for at, table in enumerate(self.tables)], 1)
        if self.way == "mixed":
            return found + numbers[:, :1] * (codes[:, :1] == 1)
        if self.way == "branch":
            return found * torch.tensor([[1.0 + each] for each in codes[:, 0].tolist()])
        return found

    def forward(self, numbers, codes):
        scaled = numbers / torch.tensor([1, 30])
        return self.layers(torch.cat([scaled, self.embedded(numbers, codes)], 1))


def tensors(rows):
    codes = np.column_stack([rows["home"], rows["job"].cat.codes])
    return torch.tensor(rows[INPUTS["numbers"]].to_numpy(float)), torch.tensor(codes).long()


def as_function(module):
    return lambda rows: module(*tensors(rows))[:, 0].detach().numpy()


def assert_as_queried(model, function, guarantees, atol=1e-3):
    found = probe(model, X[:10], schema=X, features=list(X), radius=0.5)
    schema = found.schema.edit("home", kind="categorical", levels=(0, 1, 2))
    options = {"features": list(X), "radius": 0.5, "engine": paribus.Queries(2_001)}
    slow = probe(function, X[:10], schema=paribus.Schema(schema[n] for n in X), **options)
    figures = ["prediction", "lowest", "highest", "rise", "fall"]
    np.testing.assert_allclose(found.to_frame()[figures], slow.to_frame()[figures], atol=atol)
    assert found.summary()["guarantee"].tolist() == guarantees, found.notes
    assert found.schema["home"].levels == (0, 1, 2)
    assert not any("self-check" in note for note in found.notes)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["separate", "cast", "offsets", "one hot"])
def test_numbers_and_categories_are_exact_beside_embeddings(way):
    module = Tabular(way)
    assert_as_queried(Model(module, inputs=INPUTS), as_function(module), ["exact"] * 4)


@pytest.mark.parametrize("way", ["mixed", "branch"])
def test_codes_that_act_outside_a_lookup_leave_the_numbers_sampled(way):
    module, guarantees = Tabular(way), ["exact", "sampled", "exact", "exact"]
    assert_as_queried(Model(module, inputs=INPUTS), as_function(module), guarantees, atol=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_smooth_a_scripted_and_an_exported_module():
    smooth, plain = Tabular(activation=nn.GELU), Tabular()
    program = torch.export.export(
        plain, tensors(X), dynamic_shapes=[{0: torch.export.Dim.AUTO}] * 2
    )
    cases = [(smooth, smooth, "bounded"), (program, plain, "exact")]
    if hasattr(torch.jit, "trace"):
        cases.append((torch.jit.trace(plain, tensors(X)), plain, "sampled"))
    for model, module, guarantee in cases:
        guarantees = ["exact", guarantee, "exact", "exact"]
        assert_as_queried(Model(model, inputs=INPUTS), as_function(module), guarantees, atol=0.01)


def test_an_array_by_position_and_one_argument_for_each_of_many_columns():
    class Many(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(3, 1)

        def forward(self, x, **codes):
            return x + sum(self.table(each)[:, 0] for each in codes.values())

    rows = np.column_stack([RNG.integers(3, size=(100, 8)), RNG.normal(size=100)])
    inputs = {"x": 8} | {f"code{at}": at for at in range(8)}
    summary = probe(Model(Many(), inputs=inputs), rows, tolerance=0).summary()
    assert summary["varies"].tolist() == [100] * 8 + [0]
    assert summary["increasing"][8] == 100
    assert set(summary["guarantee"]) == {"exact"}


def test_integrated_gradients_go_through_embeddings():
    module, row, baseline = Tabular(activation=nn.Tanh), X[:1], X[3:4]
    model = Model(module, "logits", inputs=INPUTS)
    found = attribute(model, X[:1], method="ig", background=baseline, schema=X, scale="raw")
    ends = [
        torch.cat([numbers / torch.tensor([1, 30]), module.embedded(numbers, codes)], 1).detach()
        for numbers, codes in map(tensors, (baseline, row))
    ]
    path = torch.lerp(*ends, (torch.arange(2_000)[:, None].double() + 0.5) / 2_000).requires_grad_()
    shares = (
        torch.autograd.grad(module.layers(path).sum(), path)[0].mean(0) * (ends[1] - ends[0])[0]
    )
    wanted = [shares[2:4].sum(), shares[4:].sum(), shares[0], shares[1]]
    assert found.to_frame()["feature"].tolist() == ["home", "job", "income", "age"]
    np.testing.assert_allclose(found.values[0], wanted, atol=1e-5)
    assert min(map(abs, wanted[2:])) > 1e-3 < max(map(abs, wanted[:2]))


@pytest.mark.slow
def test_an_audit_runs_every_gradient_method_and_captum_beside_categories():
    model = Model(Tabular(), "logits", inputs=INPUTS)
    slopes = attribute(model, X[:3], method="gradient", schema=X).values
    assert np.isnan(slopes).all(axis=0).tolist() == [True, True, False, False]
    lifted = attribute(model, X[:5], method=DeepLift, background=X[5:8], schema=X)
    assert np.abs(lifted.residuals).max() < 1e-9
    scored = paribus.audit(model, X, methods=["ig", "smoothgrad", "lime"], sample=4)
    assert (scored.to_frame().query("task == 'spurious'")["n"] > 0).all()


class Heads(nn.Module):
    def forward(self, x):
        return {"risk": x[:, 0], "grade": x[:, :3] * 2, "name": "two heads"}


def test_an_entry_of_a_dict_is_chosen_by_its_key():
    rows = RNG.normal(size=(100, 3))
    for model, output, slope in [
        (Heads(), "risk", [1, 0, 0]),
        (Heads(), "grade[1]", [0, 2, 0]),
        (Model(Heads(), key="risk"), None, [1, 0, 0]),
    ]:
        lines = probe(model, rows, output=output, engine="exact").to_frame()[:3]
        np.testing.assert_allclose(lines["rise"] / (lines["right"] - lines["left"]), slope)
    graded = Model(Heads(), "logits", list("abc"), key="grade")
    assert probe(graded, rows, output="c").output == "probability of class 'c'"
    with pytest.raises(ModelError, match=r"'risk', 'grade'.*key"):
        probe(Model(Heads(), "logits"), rows)
    with pytest.raises(InputError, match="Did you mean 'risk'"):
        probe(Model(Heads(), key="riks"), rows)


@pytest.mark.parametrize(
    ("inputs", "rows", "remedy"),
    [
        ({"number": ["income"], "codes": ["home"]}, X, "Did you mean 'numbers'"),
        ({"numbers": ["income"], "codes": ["home", "job"]}, X, "training order"),
        (INPUTS | {"numbers": ["income", "agee"]}, X, "no column 'agee'"),
        (INPUTS, X.astype({"job": str}), "category dtype"),
        (INPUTS, X.assign(home=X["home"].mask(X["home"] == 1)), "code of their own"),
        ({"numbers": []}, X, "columns of each argument"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(inputs, rows, remedy):
    class Strict(Tabular):
        def forward(self, numbers, codes):
            return super().forward(numbers[:, [0, 1]], codes)

    with pytest.raises(paribus.ParibusError, match=remedy):
        probe(Model(Strict(), inputs=inputs), rows)


@pytest.mark.slow
def test_the_other_verbs_and_the_command(cli):
    model = Model(Tabular(), "logits", inputs=INPUTS)
    advice = paribus.recourse(model, X, want=paribus.Above(0.99), features="income")
    assert set(advice.to_frame()["status"]) == {"impossible"}
    twin = paribus.forge(model, X[:1], "income", background=X[:20], schema=X, shape="increasing")
    again = pickle.loads(pickle.dumps(twin.model))
    np.testing.assert_allclose(again(X[:5]), twin.model(X[:5]))
    torch.save(model.obj, "net.pt")
    X.assign(job=X["job"].cat.codes).to_csv("rows.csv", index=False)
    flags = "--inputs codes=home,job --inputs numbers=income,age --returns logits --trust-model"
    assert (run := cli(f"probe net.pt rows.csv {flags} --save out.json")).status == 0, run.err
    pd.testing.assert_frame_equal(paribus.load("out.json").summary(), probe(model, X).summary())


def test_token_ids_are_no_amounts():
    module = nn.Sequential(nn.Embedding(50, 2), nn.Flatten(), nn.Linear(12, 1))
    ids = torch.tensor(RNG.integers(50, size=(100, 6)))
    with pytest.raises(InputError, match=r"token ids.*Swap"):
        probe(module, ids)
    levels = paribus.Schema(paribus.Feature(at, "categorical", levels=range(50)) for at in range(6))
    assert set(probe(module, ids, schema=levels).summary()["guarantee"]) == {"exact"}
