"""`sdk learn`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tinynesy.sdk.cli.options import Json
from tinynesy.sdk.cli.output import print_json
from tinynesy.sdk.support.errors import show_notices
from tinynesy.sdk.support.files import refuse_overwrite


def learn(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table of binary or categorical data.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.pc.json", help="The circuit to write.")
    ],
    valid: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows that choose the structure. Default: 1/6 of DATA."),
    ] = None,
    treewidth: Annotated[
        int | None,
        typer.Option(metavar="K", help="The most allowed, up to 16. 1 gives a Chow-Liu tree."),
    ] = None,
    max_edges: Annotated[
        int | None, typer.Option(metavar="N", help="The size budget. Default: 100000.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Learn a deterministic circuit from a table.

    Example: sdk learn train.csv --valid valid.csv -o model.pc.json
    """
    from tinynesy.sdk.circuit.io.files import check_circuit_name, write_circuit
    from tinynesy.sdk.circuit.learning import learn as learning

    refuse_overwrite(output, [data, *([valid] if valid else ())])
    check_circuit_name(output)
    learned = learning.learn(data, valid, treewidth=treewidth, max_edges=max_edges)
    circuit, score = learned.circuit, learned.validation_log_likelihood
    show_notices(circuit.notices)
    write_circuit(circuit, output)
    summary: dict[str, float] = {
        "variables": len(circuit.variables),
        "nodes": len(circuit.kind),
        "edges": len(circuit.child),
        "treewidth": learned.treewidth,
        "contexts": learned.contexts,
    }
    if as_json:
        print_json(summary | ({} if score is None else {"validation_log_likelihood": score}))
        return
    print(f"Wrote {output}: " + ", ".join(f"{key} {value:,}" for key, value in summary.items()))
    if score is not None:
        print(
            f"Mean log-likelihood of the {'validation' if valid else 'held-out'} rows: {score:.4f}"
        )
