import dataclasses
from pathlib import Path
from typing import Annotated, cast

import typer

from paribus.cli import flags
from paribus.cli.check import FAILED, UNDECIDED
from paribus.cli.flags import flag, switch
from paribus.cli.recourse import wanted_in


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    want: flags.Want,
    rules: Annotated[Path | None, flag("A TOML file of rules.", "FILE.toml")] = None,
    declared: Annotated[
        bool, switch("--declared", "Test the monotone constraints that the model declares.")
    ] = False,
    previous: Annotated[str | None, flag("The model that this one replaces.", "MODEL")] = None,
    group_flags: flags.ApprovalFlags,
    time_limit: Annotated[
        float, flag("The seconds for each search over all inputs (10).", "SECONDS")
    ] = 10.0,
    report: Annotated[
        Path, flag("The document (review.html). Saved results go beside it.", "FILE.html")
    ] = Path("review.html"),
    save: Annotated[Path | None, flag("Also write all results to one file.", "PATH")] = None,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Write one document that a validator can sign.

    Exit status: 0 done, 1 a rule failed, 3 a rule is undecided.
    """
    from paribus.cli.inputs import Inputs
    from paribus.cli.pairs import PairInputs
    from paribus.cli.running import deliver, require_destinations
    from paribus.ir.wants import output_for
    from paribus.questions.check.rules import Rule, as_rules
    from paribus.questions.review.files import VERBS, beside, require_room
    from paribus.questions.review.verb import ReviewQuestion
    from paribus.report.text import printable

    files = {"Model": model, "Previous model": previous, "Data": data}
    files |= {"Schema": model_flags.schema, "Rules": rules}
    written = flags.OutputFlags(save, report)
    is_asked = {"check": bool(rules or declared), "compare": previous is not None}
    verbs = [verb for verb in VERBS if is_asked.get(verb, True)]
    require_destinations(written, *beside(report).values(), given=tuple(files.values()))
    require_room(report, verbs)
    wanted, chosen = wanted_in(want), as_rules(rules) if rules else []
    own = dataclasses.replace(
        model_flags, output=cast("str | None", output_for(wanted, model_flags.output))
    )
    if previous is None:
        inputs, old = Inputs(model, own, table_flags, group_flags=group_flags), None
        adapter = inputs.adapter
    else:
        inputs = PairInputs((previous, model), own, table_flags, group_flags)
        old, adapter = inputs.old.adapter, inputs.new.adapter
    rows = inputs.noted(inputs.rows(data))
    chosen += Rule.declared(adapter) if declared else []
    named = {role: Path(each) for role, each in files.items() if each}
    question = ReviewQuestion(
        wanted,
        chosen or None,
        old,
        inputs.groups.by,
        group_flags.reference,
        time_limit,
        model_flags.output,
        named,
    )
    shared = {name: each for name, each in inputs.shared.items() if name != "output"}
    result = question(adapter, rows, **shared)
    result.report(report)
    deliver(result, flags.OutputFlags(save))
    print(f"\nThe document is in {printable(report)}, with the saved results beside it.")
    if not result.passed:
        raise typer.Exit(FAILED if "failed" in result.to_frame()["status"].array else UNDECIDED)
