"""Writes each step by rows, through two aggregators, and reads it by columns."""

import adios2
import numpy
from mpi4py import MPI

comm = MPI.COMM_WORLD
whole = numpy.arange(400.0 * 400).reshape(400, 400)
share = len(whole) // comm.size
own = slice(comm.rank * share, (comm.rank + 1) * share)

adios = adios2.Adios(comm=comm)
io = adios.declare_io("out")
io.set_parameters({"AggregationType": "TwoLevelShm", "NumAggregators": "2"})
with adios2.Stream(io, "series.bp", "w", comm) as stream:
    for step in range(3):
        stream.begin_step()
        stream.write("field", whole[own] + step, whole.shape, [own.start, 0], [share, len(whole)])
        stream.end_step()
with adios2.Stream("series.bp", "r", comm) as stream:
    read = [stream.read("field", [0, own.start], [len(whole), share]) for _ in stream.steps()]
right = all(numpy.array_equal(part, whole[:, own] + step) for step, part in enumerate(read))
right = comm.allreduce(right, MPI.LAND)
if comm.rank == 0:
    print(f"{len(read)} steps, all right: {right}")
