"""Recursive bisection of points in a plane, which are then moved with Zoltan's own plans."""

import numpy
from cyarray.carray import DoubleArray, UIntArray
from mpi4py import MPI
from pyzoltan.core import zoltan, zoltan_comm

comm = MPI.COMM_WORLD
first, end = (50 * rank * (rank + 1) for rank in (comm.rank, comm.rank + 1))
numbers = numpy.arange(first, end, dtype=numpy.uint32)


def filled(kind, values):
    array = kind(len(values))
    array.set_data(values)
    return array


x, y = numpy.random.default_rng(comm.rank).random((2, len(numbers)))
axes = [filled(DoubleArray, axis) for axis in (x, y, 0 * x)]
cutter = zoltan.ZoltanGeometricPartitioner(2, comm, *axes, filled(UIntArray, numbers))
cutter.set_lb_method("RCB")
cutter.Zoltan_Set_Param("DEBUG_LEVEL", "0")
cutter.Zoltan_LB_Balance()

leaving = cutter.exportGlobalids.get_npy_array().astype(float)
plan = zoltan_comm.ZComm(comm, 0, len(leaving), cutter.exportProcs.get_npy_array())
arriving = numpy.zeros(plan.nreturn)
plan.Comm_Do(leaving, arriving)
parts = comm.gather(set(numbers.tolist()) - set(leaving) | set(arriving))
if comm.rank == 0:
    assert set().union(*parts) == set(range(1000))
    print([len(part) for part in parts], [int(sum(part)) for part in parts], sep="\n")
