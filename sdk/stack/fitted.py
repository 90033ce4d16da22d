"""The comments that end a fitted program. They tell when it is out of date, or has been edited."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from tinynesy.sdk.stack.model_files import MAX_MODEL_BYTES
from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import read_bytes, read_text

_STAMP = "% Fitted by sdk calibrate: rules {}, networks {}."
_SEAL = "% Edit the rules, and not this file. Its text as written: {}."
_HINT = "`sdk calibrate` fits it again; to keep it as it is, remove `rules` from nesy.toml"


def stamped(text: str, rules: Path, networks: Sequence[Path]) -> str:
    from tinynesy.sdk.logic.parse.staleness import rules_digest

    text = f"{text.rstrip()}\n\n{_STAMP.format(rules_digest(rules), _networks_digest(networks))}\n"
    return text + _SEAL.format(_text_digest(text)) + "\n"


def check_fitted(rules: Path, program: Path, networks: Sequence[Path]) -> None:
    """Refuse a program that does not follow from its rules and its networks as they are now."""
    from tinynesy.sdk.logic.parse.staleness import differences, rules_digest

    stale, stamp = f"the fitted program {program} is out of date", _stamp(program)
    if stamp and stamp[0] == rules_digest(rules):
        if stamp[1] != _networks_digest(networks):
            raise InputError(f"{stale}: it was fitted to the outputs of other networks", hint=_HINT)
        return
    missing, extra = differences(rules, program)
    details = [f"{token.place} is not in it: {token.line}" for token in missing[:5]]
    details += [f"{token.place} is not in the rules: {token.line}" for token in extra[:5]]
    if stamp or missing:
        raise InputError(f"{stale}: {rules} has changed since", details, _HINT)
    # `sdk fit` leaves no stamp, so a deleted rule looks like one that was added by hand.
    if extra:
        raise InputError(f"{stale}, or was added to by hand", details, _HINT)


def is_untouched(program: Path) -> bool:
    """Return whether a program is known to be just what calibration wrote."""
    text = read_text(program, MAX_MODEL_BYTES)
    body, _, last = text.rstrip().rpartition("\n")
    return not text.strip() or last == _SEAL.format(_text_digest(body))


def refuse_losing_rules(rules: Path, program: Path) -> None:
    """Refuse to replace a program that holds statements which a person put there."""
    from tinynesy.sdk.logic.parse.staleness import differences, rules_digest

    stamp = _stamp(program)
    is_sealed = _SEAL.partition("{")[0] in read_text(program, MAX_MODEL_BYTES)
    # Without a seal, what an earlier form of the rules left cannot be told from an addition.
    if is_untouched(program) or (stamp and not is_sealed and stamp[0] != rules_digest(rules)):
        return
    if extra := differences(rules, program)[1]:
        raise InputError(
            f"calibrating would replace {program}, which holds statements that {rules} does not",
            [f"{token.place}: {token.line}" for token in extra[:5]],
            hint=f"move them into {rules.name}, or delete the file, or name another as `program`",
        )


def _stamp(program: Path) -> tuple[str, str] | None:
    pattern = _STAMP.format("([0-9a-f]+)", "([0-9a-f]+)")
    return next(reversed(re.findall(pattern, read_text(program, MAX_MODEL_BYTES))), None)


def _text_digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:16]


def _networks_digest(networks: Sequence[Path]) -> str:
    contents = (read_bytes(path, MAX_MODEL_BYTES) for path in networks)
    return hashlib.sha256(b"".join(sorted(contents))).hexdigest()[:16]
