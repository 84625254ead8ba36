import dataclasses
from pathlib import Path
from typing import Annotated, cast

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
    scope: Annotated[
        str | None, flag("For every rule: rows, near them, or all that the schema allows.", "SCOPE")
    ] = None,
    around: flags.Around = None,
    moving: flags.Moving = None,
    time_limit: Annotated[
        float, flag("The seconds for each rule about all inputs (10).", "SECONDS")
    ] = 10.0,
    group_flags: flags.GroupFlags,
    output_flags: flags.StreamFlags,
    engine_flags: flags.EngineFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Prove rules about the model on every row or on all inputs, or break them."""
    from paribus.cli.features import columns_of
    from paribus.cli.inputs import Inputs
    from paribus.cli.running import Run, deliver, is_folder, require_destinations
    from paribus.files import ownership
    from paribus.files.features import PathFile
    from paribus.questions.check.result import CheckReport
    from paribus.questions.check.rules import (
        Rule,
        Scope,
        as_rules,
        default_output,
        default_scale,
        in_scope,
    )
    from paribus.questions.check.verb import CheckQuestion
    from paribus.study.study import Study

    if rules is None and not declared:
        raise InputError("There are no rules to check. Give --rules FILE.toml, or --declared.")
    require_destinations(output_flags, junit, given=(model, data, model_flags.schema, rules))
    if junit is not None:
        ownership.JUNIT.require_room(junit)
    chosen = as_rules(rules) if rules else []
    inputs = Inputs(model, model_flags, table_flags, [rule.feature for rule in chosen], group_flags)
    chosen = [
        dataclasses.replace(rule, feature=dataclasses.replace(file, picture=inputs.picture))
        if isinstance(file := rule.feature, PathFile)
        else rule
        for rule in chosen
    ]
    chosen += Rule.declared(inputs.adapter) if declared else []
    question = CheckQuestion(
        in_scope(chosen, cast(Scope, scope), around, moving), engine_flags.chosen(), time_limit
    )
    assert inputs.adapter is not None
    output = default_output(question.rules, inputs.adapter, model_flags.output)
    inputs.model_flags = dataclasses.replace(
        model_flags,
        output=None if output is None else str(output),
        scale=default_scale(question.rules, model_flags.scale),
    )

    def prepared(study: Study) -> CheckQuestion:
        spelt = columns_of(moving, study.table.rows) or None
        own = in_scope(chosen, cast(Scope, scope), around, spelt)
        return dataclasses.replace(question, rules=own).validated(study)

    is_one_file = output_flags.save is not None and not is_folder(output_flags.save)
    result = Run(
        inputs,
        data,
        output_flags,
        prepared,
        ("check", question),
        lines=False,
        needs_all_lines=is_one_file,
    )()
    assert isinstance(result, CheckReport)
    if junit is not None:
        result.junit(junit)
    deliver(result, output_flags)
    if not result.passed:
        raise typer.Exit(FAILED if "failed" in result.to_frame()["status"].array else UNDECIDED)
