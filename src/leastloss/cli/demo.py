"""The command `demo`, which runs the whole job on the German credit data that ships in the package."""

from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from leastloss.api import Policy, Problem
from leastloss.cli.console import echo, echo_notes
from leastloss.cli.options import Json, output_option
from leastloss.io.write import atomic_write, write_table
from leastloss.report.formatting import as_json, escape_controls, percent, table
from leastloss.report.html import write_report
from leastloss.utils import InputError, Message, complaint, tr

_APPLICANTS = 6
_CREDIT = Message("German credit: 1,000 loans, by Hans Hofmann (1994), doi:10.24432/C5NC77, CC BY 4.0.")


def demo(
    output: Annotated[str | None, output_option("FOLDER", "Keep the files here, to try changes.")] = None,
    json: Json = False,
) -> None:
    """Run the whole job on the German credit data."""
    with TemporaryDirectory() as scratch:
        folder = Path(output or scratch)
        _copy_inputs(folder)
        fitted = Problem.load(folder / "credit.toml").fit(folder / "loans.csv")
        fitted.save(folder / "credit.policy")
        decisions = Policy.load(folder / "credit.policy").decide(folder / "applicants.csv")
        write_table(decisions, folder / "decisions.csv")
        problem = (folder / "credit.toml").read_text(encoding="utf-8", errors="replace")
    where = _write_report(fitted, Path(output, "report.html") if output else Path("leastloss-report.html"))
    if json:
        echo(as_json(fitted.evaluation))
        echo_notes([where])
        return
    echo("\n".join([escape_controls(_CREDIT), "", "$ cat credit.toml", *map(escape_controls, problem.split("\n"))]))
    echo(f"$ leastloss fit credit.toml loans.csv -o credit.policy\n{fitted.evaluation}\n")
    echo("$ leastloss decide credit.policy applicants.csv -o decisions.csv")
    shown = decisions.drop("note").head(_APPLICANTS)
    echo("\n".join(table([shown.columns, *(list(map(_cell, shown.columns, row)) for row in shown.rows())], (0, 1))))
    echo("\n" + tr("The applicants are the first few loans, less their outcomes."))
    hint = tr("To keep the files and try changes: leastloss demo -o FOLDER")
    echo(escape_controls(tr("The files are in the folder {folder}.", folder=repr(output)) if output else hint))
    echo(escape_controls(where))


def _write_report(policy: Policy, path: Path) -> str:
    """Write the report if that is possible, and return a sentence that says where it went.

    The demo may be run from a folder that cannot be written, and is still of use there.
    """
    try:
        write_report(policy, path, data=Message("the German credit loans that ship with leastloss"))
    except InputError:
        return tr(
            "The report could not be written to {path}. To have it elsewhere: leastloss demo -o FOLDER", path=path
        )
    return tr("The report is in {path}. Open it in a browser.", path=path)


def _copy_inputs(folder: Path) -> None:
    """Write the demo's input files to a folder. Files already there are the user's changes, and stay as they are."""
    shipped = files("leastloss") / "data"
    loans = (shipped / "german_credit.csv").read_bytes()
    contents = {
        "credit.toml": (shipped / "credit.toml").read_bytes(),
        "loans.csv": loans,
        "applicants.csv": b"".join(line.rpartition(b",")[0] + b"\n" for line in loans.splitlines()[: _APPLICANTS + 1]),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError("unwritable", "The folder {folder} cannot be made: {reason}. Choose another.").format(
            folder=folder, reason=complaint(error)
        ) from None
    for name, content in contents.items():
        if not (folder / name).exists():
            with atomic_write(folder / name) as file:
                file.write(content)


def _cell(column: str, value: object) -> str:
    if isinstance(value, float):
        return percent(value) if column.startswith("p_") else f"{value:,.3f}"
    return "" if value is None else str(value)
