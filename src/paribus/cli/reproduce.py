import importlib
from pathlib import Path
from typing import Annotated

import typer

from paribus.cli import flags
from paribus.cli.flags import flag
from paribus.core.errors import count, need, one_of

_TABLES = ("wine-quality", "wine", "credit-approval", "chess", "ecoli", "abalone")
_IMAGES = ("mnist", "fashion-mnist", "cifar-10")
_EXPERIMENTS = {
    "theorem": ("theorem", 30),
    "brute-force": ("brute_force", 2_000),
    "watermark": ("watermark", 1),
    "shortcuts": ("shortcuts", 1),
    **dict.fromkeys((*_TABLES, *_IMAGES), ("benchmark", 10)),
}
"""The module that runs each, and its usual number of models."""


def command(
    experiment: Annotated[
        str, typer.Argument(metavar="EXPERIMENT", help=", ".join(_EXPERIMENTS) + ".")
    ],
    save: Annotated[Path, flag("The folder to write. A run that was cut off resumes.", "DIR")],
    models: Annotated[int | None, flag("How many models to train or build.", "N")] = None,
    examples: Annotated[int, flag("How many examples to explain; 20 by default.", "N")] = 20,
    data_dir: Annotated[Path | None, flag("Read the data here; download nothing.", "DIR")] = None,
    rng: flags.Rng = None,
    progress: flags.Progress = True,
) -> None:
    """Run one of the paper's experiments again, or that on shortcuts."""
    from paribus.core.draws import seed_of
    from paribus.experiments.outputs import Plan
    from paribus.report import terminal
    from paribus.report.text import printable

    one_of("experiment", experiment, list(_EXPERIMENTS))
    module, usual = _EXPERIMENTS[experiment]
    sizes = count("--models", usual if models is None else models), count("--examples", examples)
    if module in ("benchmark", "watermark", "shortcuts"):
        need("captum", f"The experiment {experiment}")
    plan = Plan(experiment, save, *sizes, data_dir, seed_of(rng), progress)
    print(terminal.render(importlib.import_module(f"paribus.experiments.{module}").run(plan)))
    print(f"\nThe tables, figures and report.html are in {printable(save)}.")
