"""Compiling generated queries into one program, and running it on rows of evidence."""

import subprocess
from pathlib import Path

import numpy as np

from tinynesy.targets.c.circuit.emitter import emit_query

DRIVER = Path(__file__).with_name("query_driver.c")
STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror")


class QueryProgram:
    """`answers(i, states, soft)` runs plan `i`, in an arena of exactly the size it asks for."""

    def __init__(self, plans, folder, compiler="gcc", flags=("-O2",)):
        self.plans, self.program = plans, folder / "queries"
        includes, entries = [], []
        for index, plan in enumerate(plans):
            code = emit_query(plan, f"q{index}")
            code.write(folder)
            includes.append(f'#include "q{index}.h"')
            sizes = len(plan.circuit.variables), plan.circuit.first_indicator[-1], code.arena_bytes
            entries.append(f"X({index}, q{index}, {', '.join(map(str, sizes))})")
        listing = "\n".join([*includes, "#define QUERIES(X) " + " ".join(entries), ""])
        (folder / "queries.h").write_text(listing)
        sources = [DRIVER, *(f"q{index}.c" for index in range(len(plans)))]
        command = [compiler, *STRICT, *flags, "-I.", *sources, "-o", self.program]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[:4000]

    def answers(self, index, states, soft=None):
        rows = [states.astype(np.int8).view(np.uint8)]
        if soft is not None:
            rows.append(np.ascontiguousarray(soft, np.float32).view(np.uint8))
        done = subprocess.run(
            [self.program, str(index), str(int(soft is not None))],
            input=np.hstack(rows).tobytes(),
            capture_output=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr.decode()[:4000]
        return np.frombuffer(done.stdout, self.plans[index].answer_dtype)
