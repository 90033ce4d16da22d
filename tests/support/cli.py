"""Running the `sdk` command as a user does."""

import json
import os
import subprocess
import sys


def sdk(*arguments, cwd=None, status=0, env=None, timeout=600):
    """Run `sdk`, and check its exit status and that it showed no traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "tinynesy", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def sdk_json(*arguments, **options):
    return json.loads(sdk(*arguments, "--json", **options).stdout)
