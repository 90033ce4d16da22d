"""Recognising the data that a project was calibrated on, from a few digests of its samples."""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.data.samples import Samples

KEPT = 16


def sketch(samples: Samples) -> str:
    """Return a digest of all the samples, then the least digests of single ones.

    The least are a random draw, and the same draw from any data that holds these samples.
    """
    if samples.digests is None:
        return ""
    distinct = _distinct(samples.digests)
    # Rows of a few Booleans turn up in any data, so only the whole tells anything.
    least = distinct[:KEPT] if 2 * len(distinct) > len(samples.digests) > KEPT else []
    return " ".join([_whole(samples.digests), *(f"{digest:08x}" for digest in least)])


def calibrated_share(sketched: str | None, samples: Samples) -> float:
    """Estimate the share of these samples that were in the data of a sketch."""
    if not sketched or samples.digests is None:
        return 0.0
    whole, *words = sketched.split()
    if whole == _whole(samples.digests):
        return 1.0
    least = [int(word, 16) for word in words]
    drawn = [digest for digest in _distinct(samples.digests) if digest <= max(least, default=-1)]
    return float(np.isin(drawn, least).mean()) if drawn else 0.0


def _distinct(digests: NDArray[np.uint64]) -> list[int]:
    return sorted(set((digests >> np.uint64(32)).tolist()))


def _whole(digests: NDArray[np.uint64]) -> str:
    return hashlib.sha256(np.sort(digests).tobytes()).hexdigest()[:8]
