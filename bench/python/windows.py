"""Each kind of window under each kind of synchronisation, as in ../c/window.c."""

from functools import partial
from itertools import product

import numpy as np
from harness import PEER, RANK, WORLD, Kernels, Row, require
from mpi4py import MPI

KINDS = ("created", "allocated", "shared", "dynamic")
SYNCS = ("fence", "pscw", "lock", "flush")
ACCESSES = ("put", "get", "accumulate", "rput", "rget", "fetch_and_op")


def make_window(kind: str, size: int) -> tuple[MPI.Win, np.ndarray, int]:
    """Also gives this rank's memory, and where the peer's begins."""
    memory = np.zeros(size // 8, np.int64)
    if kind == "created":
        return MPI.Win.Create(memory, comm=WORLD), memory, 0
    if kind == "dynamic":
        window = MPI.Win.Create_dynamic(comm=WORLD)
        window.Attach(memory)
        return window, memory, WORLD.sendrecv(MPI.Get_address(memory), PEER)
    allocate = MPI.Win.Allocate if kind == "allocated" else MPI.Win.Allocate_shared
    window = allocate(size, comm=WORLD)
    return window, np.frombuffer(window.tomemory(), np.int64, len(memory)), 0


def accessed(access: str, sync: str, kind: str, row: Row) -> None:
    window, memory, base = make_window(kind, row.size)
    everyone = WORLD.Get_group()
    partner = everyone.Incl([PEER])
    words = np.arange(len(memory))
    out, into = np.zeros((2, len(memory)), np.int64)
    reads, target = access.endswith("get"), (base, len(memory), MPI.LONG)
    arguments = (into if reads else out, PEER, target)
    if access == "fetch_and_op":
        arguments = (out[:1], into[:1], PEER, base)
    method = getattr(window, access.capitalize())

    def step(_: int) -> None:
        if sync == "pscw":
            window.Post(partner)
            window.Start(partner)
        elif sync == "lock":
            window.Lock(PEER, MPI.LOCK_SHARED if reads else MPI.LOCK_EXCLUSIVE)
        if request := method(*arguments):
            request.Wait()
        if sync == "flush":
            window.Flush(PEER)
        elif sync == "fence":
            window.Fence()
        elif sync == "lock":
            window.Unlock(PEER)
        else:
            window.Complete()
            window.Wait()

    for repeats in row:
        out[:] = words + repeats + RANK
        window.Lock(RANK)
        memory[:] = out if reads else 0
        window.Unlock(RANK)
        WORLD.Barrier()
        if sync == "fence":
            window.Fence(MPI.MODE_NOPRECEDE)
        elif sync == "flush":
            window.Lock_all()
        row.time(step)
        if sync == "fence":
            window.Fence(MPI.MODE_NOSUCCEED)
        elif sync == "flush":
            window.Unlock_all()
        WORLD.Barrier()
        window.Lock(RANK)
        times = repeats if access in ("accumulate", "fetch_and_op") else 1
        expected = times * (words + repeats + PEER)
        if access == "fetch_and_op":
            expected[1:] = 0
        require(np.array_equal(into if reads else memory, expected))
        window.Unlock(RANK)
    if kind == "dynamic":
        window.Detach(memory)
    for handle in (window, partner, everyone):
        handle.Free()


KERNELS: Kernels = {
    "_".join(words): partial(accessed, *words)
    for words in product(ACCESSES, SYNCS, KINDS)
}
