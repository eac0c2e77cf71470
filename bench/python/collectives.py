"""Every collective in each of its forms, with the blocks and roots of ../c/collective.c."""

from functools import partial

import numpy as np
from harness import AFTER, BEFORE, RANK, RANKS, WORLD, Kernels, Row, require
from mpi4py import MPI

# What each call sends and receives: one block, all blocks, or blocks by counts (v) and types (w).
CALLS = {
    "barrier": "",
    "bcast": "1",
    "gather": "1a",
    "gatherv": "1v",
    "scatter": "a1",
    "scatterv": "v1",
    "allgather": "1a",
    "allgatherv": "1v",
    "alltoall": "aa",
    "alltoallv": "vv",
    "alltoallw": "ww",
    "reduce": "11",
    "allreduce": "11",
    "reduce_scatter": "c1",
    "reduce_scatter_block": "a1",
    "scan": "11",
    "exscan": "11",
}
CALLS |= {
    f"neighbor_{name}": CALLS[name]
    for name in CALLS
    if name.startswith(("allg", "allt"))
}
ROOTED = ("bcast", "gather", "gatherv", "scatter", "scatterv", "reduce")
FORMS = ("{}", "i{}", "{}_init", "{}_in_place")


class Collective:
    """One call's buffers. Item i of a rank's data is `first + rank + i`."""

    def __init__(self, name: str, words: int) -> None:
        self.name, self.words, self.shapes = name, words, CALLS[name]
        self.is_neighbour = name.startswith("neighbor")
        self.is_reduction = "reduce" in name or "scan" in name
        self.sources = [BEFORE, AFTER] if self.is_neighbour else list(range(RANKS))
        blocks = range(len(self.sources))
        # Both ends of a block must find the same length.
        indices = self.sources
        if "alltoall" in name:
            indices = [i + (0 if self.is_neighbour else RANK) for i in blocks]
        self.counts = [self.count_of(index) for index in indices]
        self.out, self.into = np.zeros((2, len(blocks) * words))

    def count_of(self, index: int) -> int:
        is_halved = set(self.shapes) & set("vwc") and index % 2
        return self.words - (self.words // 2 if is_halved else 0)

    def described(self, data: np.ndarray, shape: str) -> object:
        places = [i * self.words for i in range(len(self.counts))]
        types = [MPI.DOUBLE] * len(places)
        return {
            "1": data[: self.count_of(RANK)],
            "a": data,
            "c": data[: sum(self.counts)],
            "v": [data, (self.counts, places)],
            "w": [data, self.counts, [8 * place for place in places], types],
        }[shape]

    def arguments(self, root: int, in_place: bool) -> list[object]:
        data = (self.into,) if self.name == "bcast" else (self.out, self.into)
        found = [self.described(*pair) for pair in zip(data, self.shapes)]
        if in_place and (RANK == root or self.name not in ROOTED):
            if self.name.startswith("reduce_scatter"):
                found[1] = self.described(self.into, self.shapes[0])
            found[self.name.startswith("scatter")] = MPI.IN_PLACE
        found += [self.counts] * (self.name == "reduce_scatter")
        return found + [MPI.SUM] * self.is_reduction + [root] * (self.name in ROOTED)

    def prepare(self, first: int, in_place: bool) -> None:
        self.out[:] = np.arange(len(self.out)) + first + RANK
        if in_place and "gather" in self.name:
            self.into[RANK * self.words :][: self.words] = self.out[: self.words]
        elif in_place or (self.name == "bcast" and RANK == 0):
            self.into[:] = self.out

    def expected(self, first: int, last_root: int) -> list[np.ndarray]:
        """The blocks that the call has left in `into`."""
        own = np.arange(self.count_of(RANK)) + first
        if self.is_reduction:
            terms = {"scan": RANK + 1, "exscan": RANK}.get(self.name, RANKS)
            own += sum(self.counts[:RANK]) * ("scatter" in self.name)
            return [terms * (own + (terms - 1) / 2)] if terms else []
        if self.name.startswith("scatter"):
            return [own + last_root + RANK * self.words]
        if self.name in ("barrier", "bcast"):
            return [own] * len(self.shapes)
        sent_as = [i if self.is_neighbour else RANK for i in range(len(self.counts))]
        apart = self.words * ("alltoall" in self.name)
        return [
            np.arange(count) + first + source + block * apart
            for count, source, block in zip(self.counts, self.sources, sent_as)
        ]

    def check(self, first: int, calls: int, in_place: bool) -> None:
        is_scatter, last_root = self.name.startswith("scatter"), (calls - 1) % RANKS
        if is_scatter and in_place and RANK == last_root:
            return
        if not is_scatter and self.name in ROOTED[1:] and RANK >= calls:
            return
        for i, block in enumerate(self.expected(first, last_root)):
            require(np.array_equal(self.into[i * self.words :][: len(block)], block))


def collective(name: str, form: str, row: Row) -> None:
    call, in_place = Collective(name, row.size // 8), form == "{}_in_place"
    comm = WORLD
    if call.is_neighbour:
        comm = WORLD.Create_dist_graph_adjacent([BEFORE, AFTER], [AFTER, BEFORE])
    method = getattr(comm, (name if in_place else form.format(name)).capitalize())
    roots = RANKS if name in ROOTED else 1
    arguments = [call.arguments(root, in_place) for root in range(roots)]
    requests = [method(*each) for each in arguments if form == "{}_init"]

    def step(turn: int) -> None:
        if requests:
            requests[turn % roots].Start()
            requests[turn % roots].Wait()
        elif request := method(*arguments[turn % roots]):
            request.Wait()

    for repeats in row:
        call.prepare(repeats, in_place)
        row.time(step)
        if in_place:
            # Each call has fed on the last one's result.
            call.prepare(repeats, in_place)
            step(0)
        call.check(repeats, 1 if in_place else repeats, in_place)
    for request in requests:
        request.Free()
    comm.free()


def user_add(left: MPI.buffer, right: MPI.buffer, _: MPI.Datatype) -> None:
    np.frombuffer(right)[:] += np.frombuffer(left)


def allreduce_user(row: Row) -> None:
    call, op = Collective("allreduce", row.size // 8), MPI.Op.Create(user_add, True)
    out, into = call.arguments(0, False)[:2]
    for repeats in row:
        call.prepare(repeats, False)
        row.time(lambda _: WORLD.Allreduce(out, into, op))
        call.check(repeats, repeats, False)
    op.Free()


KERNELS: Kernels = {
    form.format(name): partial(collective, name, form)
    for name in CALLS
    for form in FORMS
} | {"allreduce_user": allreduce_user}
