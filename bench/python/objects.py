"""Making an object, asking it one thing, and freeing it."""

from collections.abc import Callable
from functools import partial

from files import scratch_file
from harness import AFTER, BEFORE, RANK, RANKS, WORLD, Kernels, Row, require
from mpi4py import MPI

EVERYONE = WORLD.Get_group()
MEMORY = memoryview(bytearray(1 << 20))


def free_comm(comm: MPI.Comm, rank: int = RANK) -> None:
    require(comm.rank == rank)
    comm.Free()


def free_type(shape: MPI.Datatype, size: int) -> None:
    require(shape.Commit().size == size)
    shape.Free()


def free_window(window: MPI.Win, size: int) -> None:
    require(window.Get_attr(MPI.WIN_SIZE) == size)
    window.Free()


def idup() -> MPI.Comm:
    comm, request = WORLD.Idup()
    request.Wait()
    return comm


def made(make_and_free: Callable[[int], None], row: Row) -> None:
    for _ in row:
        row.time(lambda _: make_and_free(row.size))


OBJECTS: dict[str, Callable[[int], None]] = {
    "comm_dup": lambda _: free_comm(WORLD.Dup()),
    "comm_idup": lambda _: free_comm(idup()),
    "comm_split": lambda _: free_comm(WORLD.Split(0, RANKS - RANK), RANKS - 1 - RANK),
    "comm_split_type": lambda _: free_comm(WORLD.Split_type(MPI.COMM_TYPE_SHARED)),
    "comm_create": lambda _: free_comm(WORLD.Create(EVERYONE)),
    "comm_create_group": lambda _: free_comm(WORLD.Create_group(EVERYONE)),
    "cart_create": lambda _: free_comm(WORLD.Create_cart([RANKS], [True])),
    "dist_graph_create": lambda _: free_comm(
        WORLD.Create_dist_graph_adjacent([BEFORE], [AFTER])
    ),
    "type_vector": lambda n: free_type(MPI.DOUBLE.Create_vector(n, 1, 3), 8 * n),
    "type_subarray": lambda n: free_type(
        MPI.DOUBLE.Create_subarray([n + 2, 6, 6], [n, 1, 1], [1, 1, 1]), 8 * n
    ),
    "alloc_mem": lambda n: MPI.Free_mem(MPI.Alloc_mem(n)),
    "win_create": lambda n: free_window(MPI.Win.Create(MEMORY[:n], comm=WORLD), n),
    "win_allocate": lambda n: free_window(MPI.Win.Allocate(n, comm=WORLD), n),
    "file_open": lambda _: scratch_file().Close(),
}
KERNELS: Kernels = {name: partial(made, make) for name, make in OBJECTS.items()}
