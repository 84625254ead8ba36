"""The `paribus` command, and its exit statuses. Heavy libraries load only once a command runs."""

import gc
import sys
import traceback
import warnings
from typing import Annotated

import typer

from paribus.cli import (
    audit,
    check,
    compare,
    demo,
    forge,
    probe,
    reasons,
    recourse,
    reproduce,
    review,
    schema,
    shortcuts,
)
from paribus.cli.flags import with_flags
from paribus.core import errors
from paribus.core.errors import ParibusError, ParibusWarning
from paribus.core.isolation import isolated
from paribus.core.version import __version__

BAD_INPUT, FAULT = 2, 4
_OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _module in (
    demo,
    review,
    probe,
    audit,
    recourse,
    reasons,
    check,
    compare,
    shortcuts,
    forge,
    schema,
    reproduce,
):
    app.command(_module.__name__.rpartition(".")[2])(with_flags(_module.command))


def _version(asked: bool) -> None:
    if asked:
        print(f"paribus {__version__}")
        raise typer.Exit


@app.callback()
def _paribus(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Ask a trained model what it does when one thing changes, and test whether SHAP would have
    told you.

    Exit status: 0 done, 1 a rule failed, 2 bad input, 3 a rule undecided, 4 a fault in Paribus.
    """


def _say(kind: str, message: object) -> None:
    from paribus.report.text import printable

    text = printable(errors.with_flags(message))
    print(f"{kind}: {text}", file=sys.stderr)


def _show_warning(
    message: Warning | str, category: type[Warning], *_: object, **__: object
) -> None:
    if issubclass(category, ParibusWarning):
        _say("Warning", message)
    elif "feature names" not in str(message):  # Columns were matched by Paribus already.
        _say(category.__name__, message)


def main(arguments: list[str] | None = None) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    search_path = list(sys.path)  # A model's folder stays on it for as long as the command runs.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            isolated(app)(arguments, prog_name="paribus")
    except ParibusError as error:
        _say("Error", error)
        sys.exit(BAD_INPUT)
    except MemoryError:
        _say("Error", "There is not enough memory. Pass fewer rows, or stream with --save FOLDER.")
        sys.exit(BAD_INPUT)
    except Exception:
        traceback.print_exc()
        _say("Error", f"This is a fault in Paribus {__version__}. Please report the lines above.")
        sys.exit(FAULT)
    finally:
        sys.path[:] = search_path


def run() -> None:
    """The command in a process of its own.

    Libraries make a million objects as they load, none of them garbage. Looking through those, at
    first and again at the exit, would take a third of a small job's time.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        main()
    finally:
        gc.freeze()
