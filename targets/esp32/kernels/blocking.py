"""Choosing how many filters and patches a convolution keeps in scratch memory, and who does what."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tinynesy.targets.esp32.kernels.sources import Context, Range, ceiling

_BYTE_PRICE = 0.25
"""In instructions: scratch memory that saves less than this is not taken, even if it is free."""
_PER_BLOCK, _PER_FILTER_IN_BLOCK, _PER_ROUND = 170, 20, 3
"""Instructions of loop overhead."""


@dataclass(frozen=True)
class Work:
    """Every filter is multiplied with every patch. Costs are estimates, in instructions."""

    filters: int
    patches: int
    patch_bytes: int
    place_bytes: int
    """For each patch, to say where its output goes."""
    window_bytes: int
    expand_cost: float
    gather_cost: float
    multiply_cost: float
    unrolls: tuple[int, ...]
    """The numbers of patches that one round of the inner loop may take."""


@dataclass(frozen=True)
class Blocking:
    work: Work
    filter_shares: list[Range]
    patch_shares: list[Range]
    filter_block: int
    patch_block: int
    unroll: int

    @property
    def patches_at(self) -> int:
        return self.patch_block * self.work.place_bytes

    @property
    def filters_at(self) -> int:
        return self.patches_at + self.patch_block * self.work.patch_bytes

    @property
    def window_at(self) -> int:
        return self.filters_at + self.filter_block * (self.work.patch_bytes + 4)

    @property
    def share_bytes(self) -> int:
        return self.window_at + self.work.window_bytes

    @property
    def cost(self) -> float:
        """The estimate for the larger share."""
        work, filters, patches = self.work, self.filter_shares[0][1], self.patch_shares[0][1]
        filter_blocks = ceiling(filters, self.filter_block)
        patch_blocks = ceiling(patches, self.patch_block)
        return (
            filters * work.expand_cost
            + patches * work.gather_cost * (filter_blocks if patch_blocks > 1 else 1)
            + patch_blocks * (filter_blocks * _PER_BLOCK + filters * _PER_FILTER_IN_BLOCK)
            + filters * patches * (work.multiply_cost + _PER_ROUND / self.unroll)
            + self.share_bytes * _BYTE_PRICE
        )


def best_blocking(work: Work, context: Context) -> Blocking:
    """Return the cheapest blocking that fits, or else the smallest."""
    return min(
        _blockings(work, context),
        key=lambda blocking: (max(blocking.share_bytes, context.share_bytes), blocking.cost),
    )


def _blockings(work: Work, context: Context) -> Iterator[Blocking]:
    for unroll in (n for n in work.unrolls if work.patches % n == 0):
        splits = [(context.shares(work.filters), [(0, work.patches)] * context.cores)]
        if context.cores > 1:
            splits.append(([(0, work.filters)] * 2, context.shares(work.patches, unroll)))
        for filter_shares, patch_shares in splits:
            filters, patches = filter_shares[0][1], patch_shares[0][1]
            for filter_block in sorted({ceiling(filters, n) for n in range(1, filters + 1)}):
                empty = Blocking(work, filter_shares, patch_shares, filter_block, 0, unroll)
                room = context.share_bytes - empty.share_bytes
                most = min(patches, room // (work.patch_bytes + work.place_bytes))
                for limit in (most, min(most, 64), min(most, 16)):
                    patch_block = max(1, limit // unroll) * unroll
                    yield Blocking(
                        work, filter_shares, patch_shares, filter_block, patch_block, unroll
                    )
