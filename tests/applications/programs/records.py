"""Appends records whose columns interleave among the ranks, and reads them back on one."""

import netCDF4
import numpy
from mpi4py import MPI

comm = MPI.COMM_WORLD
whole = numpy.arange(3 * 50 * 60, dtype="f8").reshape(3, 50, 60)
own = slice(comm.rank, None, comm.size)
for form in "NETCDF4", "NETCDF3_64BIT_DATA":
    with netCDF4.Dataset(f"{form}.nc", "w", format=form, parallel=True, comm=comm) as file:
        for name, size in ("time", None), ("y", 50), ("x", 60):
            file.createDimension(name, size)
        field = file.createVariable("field", "f8", ("time", "y", "x"))
        field.set_collective(True)
        for time, record in enumerate(whole):
            field[time, :, own] = record[:, own]
    comm.Barrier()
    if comm.rank == 0:
        with netCDF4.Dataset(f"{form}.nc") as file:
            print(form, numpy.array_equal(file["field"][:], whole))
