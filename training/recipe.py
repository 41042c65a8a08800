"""The sizes of a training run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    batch_size: int = 6
    excerpt_blocks: int = 128  # of each scene in a batch; a multiple of 64 that divides BLOCK_COUNT
    mixture_count: int = 16  # in a batch, for the spectral path alone; it must differ from `batch_size`
    buffer_size: int = 1304  # scenes of about 9 MB; a multiple of `refill_size`
    refill_size: int = 8
    steps_per_refill: int = 16
