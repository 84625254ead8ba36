from pathlib import Path
from typing import Annotated

import typer

from paribus.cli import flags


def command(
    report: Annotated[
        Path, typer.Option(help="Where to write the page.", metavar="FILE.html")
    ] = Path("paribus-demo.html"),
    progress: flags.Progress = True,
) -> None:
    """Does more income lower an applicant's risk? Ask a real credit model."""
    from paribus.experiments import demo
    from paribus.report.text import printable
    from paribus.study.result import require_report

    require_report(report)
    story = demo.run(report, progress)
    print(f"The report is in {printable(report)}.\n\n{story}")
