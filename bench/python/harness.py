"""What every kernel uses: the batches of ../c/harness.h, the clock, and checked data."""

import ctypes
import os
from collections.abc import Callable, Iterator

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size
PEER, SIDE = RANK ^ 1, RANK & 1
BEFORE, AFTER = (RANK - 1) % RANKS, (RANK + 1) % RANKS

LIBRARY = ctypes.CDLL(os.environ["BENCH_HARNESS"])
LIBRARY.harness_open.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_double]
LIBRARY.harness_next.argtypes = [ctypes.c_double, ctypes.c_double]


class Row:
    """A kernel loops over this, and calls `time` once for each batch."""

    def __init__(self, name: str) -> None:
        self.size = int(name.partition(":")[2])
        self.repeats: int = LIBRARY.harness_begin(name.encode())
        self.seconds = self.operations = 0.0

    def __iter__(self) -> Iterator[int]:
        while self.repeats:
            yield self.repeats
            slowest = np.array([self.seconds])
            WORLD.Allreduce(MPI.IN_PLACE, slowest, MPI.MAX)
            self.repeats = LIBRARY.harness_next(slowest[0], self.operations)

    def time(self, step: Callable[[int], object], operations: int = 1) -> None:
        WORLD.Barrier()
        start = MPI.Wtime()
        for turn in range(self.repeats):
            step(turn)
        self.operations = operations * self.repeats
        self.seconds = (MPI.Wtime() - start) / self.operations


Kernels = dict[str, Callable[[Row], None]]


def pattern(size: int, first: int) -> np.ndarray:
    """So many bytes of the words `first`, `first + 1` and so on."""
    return np.arange(first, first + size // 8 + 1).view(np.uint8)[:size]


def buffers(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(size, np.uint8), np.zeros(size, np.uint8)


def require(condition: object) -> None:
    if not condition:
        raise ValueError(f"rank {RANK}: wrong data")


def verify(data: np.ndarray, first: int) -> None:
    require(np.array_equal(data, pattern(len(data), first)))


def between_peers(
    row: Row,
    out: np.ndarray,
    into: np.ndarray,
    step: Callable[[int], object],
    operations: int = 1,
) -> None:
    """Times a step that brings the peer's `out` to this rank's `into`."""
    for repeats in row:
        out[:] = pattern(len(out), repeats + RANK)
        row.time(step, operations)
        verify(into, repeats + PEER)
