"""Arguments that several subcommands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A project folder or nesy.toml, a bundled name, or one .tflite, .lp, .pl, .plp, "
        ".bif, .psdd or .pc.json file.",
    ),
]
BuildFolder = Annotated[
    Path | None,
    typer.Argument(metavar="[DIR]", help="A build folder. Default: the newest under build/."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Emulate = Annotated[bool, typer.Option("--emulate", help="Use the emulator in place of a board.")]
Port = Annotated[
    str | None,
    typer.Option(
        "--port",
        "-p",
        metavar="PORT",
        help="A serial port or rfc2217:// URL (default: ESPPORT), or a PYNQ board's address.",
    ),
]
Baud = Annotated[
    int | None,
    typer.Option("--baud", min=1, help="The rate to flash at (default: ESPBAUD, or the board's)."),
]
Limit = Annotated[
    int | None, typer.Option("--limit", min=1, metavar="N", help="Use the first N samples.")
]
