from pathlib import Path
from typing import Annotated

import typer

from paribus.cli import flags
from paribus.cli.flags import flag, switch
from paribus.core.errors import InputError

FAILED, UNDECIDED = 1, 3


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    rules: Annotated[Path | None, flag("A TOML file of rules.", "FILE.toml")] = None,
    declared: Annotated[
        bool, switch("--declared", "Test the monotone constraints that the model declares.")
    ] = False,
    junit: Annotated[Path | None, flag("Write JUnit XML.", "FILE.xml")] = None,
    writing: flags.StreamFlags,
    engines: flags.EngineFlags,
    asking: flags.ModelFlags,
    reading: flags.TableFlags,
) -> None:
    """Prove rules about the model on every row, or break them."""
    from paribus.cli.inputs import Inputs
    from paribus.cli.running import Run, deliver, require_destinations
    from paribus.questions.check.result import CheckReport
    from paribus.questions.check.rules import Rule, as_rules
    from paribus.questions.check.verb import CheckQuestion

    if rules is None and not declared:
        raise InputError("There are no rules to check. Give --rules FILE.toml, or --declared.")
    require_destinations(writing, junit, given=(model, data, asking.schema, rules))
    chosen, inputs = as_rules(rules) if rules else [], Inputs(model, asking, reading)
    question = CheckQuestion(
        chosen + (Rule.declared(inputs.adapter) if declared else []), engines.chosen()
    )
    result = Run(inputs, data, writing, question.validated, ("check", question), lines=False)()
    assert isinstance(result, CheckReport)
    if junit is not None:
        result.junit(junit)
    deliver(result, writing)
    if not result.passed:
        raise typer.Exit(FAILED if "failed" in result.to_frame()["status"].array else UNDECIDED)
