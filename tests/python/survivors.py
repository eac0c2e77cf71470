"""Rank 0 dies, and the others recover through mpi4py's methods for it."""

import signal

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    signal.raise_signal(signal.SIGKILL)
try:
    world.Barrier()
except MPI.Exception as error:
    assert error.Get_error_class() == MPI.ERR_PROC_FAILED
assert world.Get_failed().size == 1
assert world.Ack_failed() == 1
assert world.Agree(4 + world.rank) == 4
world.Revoke()
assert world.Is_revoked()
ranks = world.Shrink().allreduce(1)
print(f"{MPI.Get_library_version().splitlines()[0]}: {ranks} ranks are left")
