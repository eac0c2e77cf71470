"""A three-dimensional transform, of a shape that no rank count divides."""

import numpy
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray

comm = MPI.COMM_WORLD
whole = numpy.random.default_rng(1).random((31, 37, 41))
plan = PFFT(comm, whole.shape, dtype=float, planner_effort="FFTW_ESTIMATE")
field = newDistArray(plan, False)
field[:] = whole[plan.local_slice(False)]
spectrum = plan.forward(field, normalize=False).copy()
forward = numpy.allclose(spectrum, numpy.fft.rfftn(whole)[plan.local_slice(True)])
backward = numpy.allclose(plan.backward(spectrum) / whole.size, field)
forward, backward = (comm.allreduce(bool(right), MPI.LAND) for right in (forward, backward))
total = comm.allreduce(float(abs(spectrum).sum()))
if comm.rank == 0:
    print(f"forward: {forward}, backward: {backward}\ntotal {total:.9e}")
