"""`sdk fit`."""

from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tinynesy.sdk.cli.events import ProgramName, program_file, read_program
from tinynesy.sdk.cli.options import Json
from tinynesy.sdk.cli.output import print_json
from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import refuse_overwrite, write_atomic

if TYPE_CHECKING:
    from tinynesy.sdk.logic.results import Fit

DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A table with a column for each atom. An empty cell is unobserved."
    ),
]
Stream = Annotated[
    bool,
    typer.Option(
        "--stream",
        help="Rows are steps, and prev(A) reads the one before. Implied by rules that read "
        "prev, or by a project's [stream].",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write the program here, or else print it."
    ),
]


def fit(
    program: ProgramName,
    data: DataFile,
    method: Annotated[
        str, typer.Option(metavar="likelihood|least-squares", help="What to optimise.")
    ] = "likelihood",
    smoothing: Annotated[
        float, typer.Option(help="Imagined observations of each outcome, for likelihood.")
    ] = 0.1,
    stream: Stream = False,
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Learn a program's `?` probabilities and its θ from a table.

    Example: sdk fit rules.lp observations.csv -o fitted.lp
    """
    check_output(output, program, data)
    rules, stream = read_program(program, rules_file(program)), stream or declares_stream(program)
    deliver(rules.fit(data, method, smoothing, stream=stream), output, as_json)


def rules_file(model: str) -> Path:
    """Return the program that has something to learn: a project's `rules`, if it has any."""
    from tinynesy.sdk.stack.project import read_project

    project = read_project(model)
    return project.file(project.rules) if project.rules else program_file(model)


def declares_stream(model: str) -> bool:
    from tinynesy.sdk.stack.project import read_project

    return read_project(model).has_rules_over_time


def check_output(output: Path | None, model: str | None, data: Path) -> None:
    """Refuse, before the work, a name that loses an input or changes what the result means."""
    from tinynesy.sdk.logic.parse.parser import read_source
    from tinynesy.sdk.logic.parse.sources import changes_dialect, program_files
    from tinynesy.sdk.stack.model_files import PROGRAM_SUFFIXES, is_program

    if output is None:
        return
    program = rules_file(model) if model else None
    refuse_overwrite(output, [data, *(program_files(program) if program else ())])
    if output.is_dir() or not is_program(output):
        raise InputError(
            f"{output} is not a name for a program", hint="end it in " + ", ".join(PROGRAM_SUFFIXES)
        )
    if program and changes_dialect(read_source(program), str(output)):
        raise InputError(
            f"{output} would be read in another dialect than {program}",
            hint=f"end its name in {program.suffix}",
        )


def deliver(result: Fit, output: Path | None, as_json: bool) -> None:
    if output:
        write_atomic(output, result.text)
    if as_json:
        listed = result.stable_models
        models = {} if listed is None else {"stable_models": [asdict(model) for model in listed]}
        errors = {"error": result.error, "error_by_class": result.error_by_class}
        print_json({**models, **errors, **asdict(result.score), "program": result.text})
        return
    if not output:
        print(result.text.rstrip("\n"))
    score = result.score
    summary = [f"wrote {output}"] if output else []
    summary.append(f"rows: {score.rows:,} ({score.impossible_rows:,} impossible)")
    if score.mean_log_likelihood is not None:
        summary.append(f"mean log-likelihood: {score.mean_log_likelihood:.6f} nats")
    if result.error is not None:
        summary.append(f"squared error: {result.error:.6g} ({result.error_by_class:.6g} by class)")
    # Without a file, standard output is the program and can be redirected.
    print("\n".join(summary), file=sys.stdout if output else sys.stderr)
