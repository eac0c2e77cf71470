"""Independent, collective and shared-pointer I/O, with the records of ../c/file.c."""

from functools import partial

from harness import RANK, RANKS, WORLD, Kernels, Row, buffers, pattern, verify
from mpi4py import MPI

CALLS = ("{}_at", "i{}_at", "{}_at_all", "i{}_at_all", "{}_shared", "{}_ordered")


def scratch_file() -> MPI.File:
    mode = MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE
    return MPI.File.Open(WORLD, "bench.data", mode)


def records(name: str, row: Row) -> None:
    file, (out, into) = scratch_file(), buffers(row.size)
    method, writes = getattr(file, name.capitalize()), "write" in name
    data, has_offset = out if writes else into, "_at" in name

    def place(turn: int) -> int:
        return (turn * RANKS + RANK) * row.size

    def step(turn: int) -> None:
        if not has_offset:
            method(data)
        elif request := method(place(turn), data):
            request.Wait()

    for repeats in row:
        # At the shared pointer, any rank may get any record.
        first = repeats + (0 if "shared" in name else RANK)
        out[:] = pattern(row.size, first)
        for turn in range(0 if writes else repeats):
            file.Write_at(place(turn), out)
        if not has_offset:
            file.Seek_shared(0)
        row.time(step)
        WORLD.Barrier()
        for turn in range(repeats if writes else 0):
            into[:8] = 0
            file.Read_at(place(turn), into)
            verify(into, first)
        verify(into, first)
    file.Close()


NAMES = [call.format(verb) for call in CALLS for verb in ("write", "read")]
KERNELS: Kernels = {name: partial(records, name) for name in NAMES}
