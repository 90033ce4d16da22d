"""A conversion, run as a program of its own in a scratch folder.

TensorFlow and ONNX Runtime print logs from C++, and abort the process on some models. The folder
holds `request.json`. It gains `reply.json` and, unless that holds an error, `model.tflite`.
"""

from __future__ import annotations

import json
import os
import sys
from dataclasses import astuple
from pathlib import Path
from typing import Any

from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.train.conversion import ConversionRequest, convert


def main() -> None:
    # Started in the user's folder, Python would have imported their files in place of packages.
    folder = Path.cwd()
    os.chdir(sys.argv[1])
    request = ConversionRequest(**json.loads((folder / "request.json").read_text("utf-8")))
    reply: dict[str, Any]
    try:
        result = convert(request)
        (folder / "model.tflite").write_bytes(result.content)
        reply = {"figures": result.figures, "notices": [astuple(each) for each in result.notices]}
    except InputError as error:
        reply = {"error": error.args}
    except Exception as error:  # The libraries raise every kind.
        lines = [line[:300] for line in str(error).splitlines() if line.strip()]
        details = [line for line in lines if "error:" in line][:5] or lines[:3]
        hint = "docs/reference/networks.md lists the operators that a model may use"
        reply = {"error": (f"{request.source} cannot be converted", details, hint)}
    (folder / "reply.json").write_text(json.dumps(reply), "utf-8")


if __name__ == "__main__":
    main()
