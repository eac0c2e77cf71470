"""Heat flows through a plate that is split over the ranks' GPUs.

    mpirun -np 2 python3 examples/cupy_jacobi.py

Every message goes from one CuPy array to another. Weft waits for the kernels in the default
stream, so the program never synchronises.
"""

import cupy
from mpi4py import MPI

ROWS, COLUMNS, STEPS = 32, 256, 200


def solve(comm: MPI.Comm, rows: int) -> float:
    """Relaxes `rows` rows on each rank, and returns the heat in the whole plate."""
    above = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
    below = comm.rank + 1 if comm.rank < comm.size - 1 else MPI.PROC_NULL
    # The first and the last row are copies of the neighbours'. The left edge is hot.
    plate = cupy.zeros((rows + 2, COLUMNS))
    plate[:, 0] = 100
    for _ in range(STEPS):
        comm.Sendrecv(plate[1], dest=above, recvbuf=plate[-1], source=below)
        comm.Sendrecv(plate[-2], dest=below, recvbuf=plate[0], source=above)
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        plate[1:-1, 1:-1] = around / 4
    heat = plate[1:-1].sum(axis=0)
    comm.Allreduce(MPI.IN_PLACE, heat)
    return float(heat.sum())


def main() -> None:
    world = MPI.COMM_WORLD
    local_rank = world.Split_type(MPI.COMM_TYPE_SHARED).rank
    cupy.cuda.Device(local_rank % cupy.cuda.runtime.getDeviceCount()).use()
    heat = solve(world, ROWS)
    if world.rank == 0:
        alone = solve(MPI.COMM_SELF, ROWS * world.size)
        print(f"heat on {world.size} ranks: {heat:.6f}; on one: {alone:.6f}")
        if abs(heat - alone) > 1e-9 * alone:
            raise SystemExit("the results differ")


if __name__ == "__main__":
    main()
