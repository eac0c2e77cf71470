"""Passes one library's GPU arrays through mpi4py. The argument names the library."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy
from mpi4py import MPI

# A copy of a host array on the GPU, and the way back.
Library = tuple[Callable[[numpy.ndarray], Any], Callable[[Any], numpy.ndarray]]
WORLD = MPI.COMM_WORLD


class DriverArray:
    """The least that `__cuda_array_interface__` needs, straight on the CUDA driver."""

    driver: ctypes.CDLL

    @classmethod
    def call(cls, name: str, *arguments: object) -> None:
        assert getattr(cls.driver, name)(*arguments) == 0, name

    def __init__(self, values: numpy.ndarray) -> None:
        self.values, self.address = values.copy(), ctypes.c_void_p()
        self.host = ctypes.c_void_p(self.values.ctypes.data)
        self.size = ctypes.c_size_t(values.nbytes)
        self.call("cuMemAlloc_v2", ctypes.byref(self.address), self.size)
        self.call("cuMemcpyHtoD_v2", self.address, self.host, self.size)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": values.shape,
            "typestr": values.dtype.str,
            "data": (self.address.value, False),
        }

    def get(self) -> numpy.ndarray:
        self.call("cuMemcpyDtoH_v2", self.host, self.address, self.size)
        return self.values


def with_driver() -> Library:
    DriverArray.driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    DriverArray.call("cuInit", 0)
    DriverArray.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    DriverArray.call("cuCtxSetCurrent", context)
    return DriverArray, DriverArray.get


# With these two, a kernel that may still be running writes each array.
def with_cupy() -> Library:
    import cupy

    return lambda values: cupy.asarray(values) * 1, cupy.asnumpy


def with_torch() -> Library:
    import torch

    return (
        lambda values: torch.from_numpy(values).cuda() * 1,
        lambda tensor: tensor.cpu().numpy(),
    )


def with_numba() -> Library:
    from numba import cuda

    return cuda.to_device, lambda array: array.copy_to_host()


def check(library: Library, count: int) -> None:
    put, get = library
    left, right = (WORLD.rank - 1) % WORLD.size, (WORLD.rank + 1) % WORLD.size

    def values_of(rank: int) -> numpy.ndarray:
        return numpy.arange(count, dtype="f4") % 1021 + 1024 * rank

    def expect(array: object, wanted: numpy.ndarray, what: str) -> None:
        assert numpy.array_equal(get(array), wanted), f"{what} of {count} floats"

    def zeros(length: int = count) -> object:
        return put(numpy.zeros(length, "f4"))

    everyones = numpy.stack([values_of(rank) for rank in range(WORLD.size)])
    mine, got = put(values_of(WORLD.rank)), zeros()
    WORLD.Sendrecv(mine, dest=right, recvbuf=got, source=left)
    expect(got, values_of(left), "Sendrecv")

    host = numpy.zeros(count, "f4")
    MPI.Request.Waitall([WORLD.Irecv(host, right), WORLD.Isend(mine, left)])
    assert numpy.array_equal(host, values_of(right)), "a message to host memory"

    even = MPI.FLOAT.Create_vector(count // 2, 1, 2).Commit()
    got = zeros(count // 2)
    WORLD.Sendrecv([mine, 1, even], dest=right, recvbuf=got, source=left)
    expect(got, values_of(left)[::2], "a vector")
    even.Free()

    got = zeros()
    WORLD.Iallreduce(mine, got).Wait()
    expect(got, everyones.sum(axis=0), "Iallreduce")

    got = zeros(count * WORLD.size)
    WORLD.Allgather(mine, got)
    expect(got, everyones.ravel(), "Allgather")

    got = zeros()
    window = MPI.Win.Create(got, comm=WORLD)
    window.Fence()
    window.Put(mine, right)
    window.Fence()
    window.Free()
    expect(got, values_of(left), "Put")


def main() -> None:
    library = globals()[f"with_{sys.argv[1]}"]()
    # The last spans two of the allocations that PyTorch maps for an expandable segment.
    for count in (2, 3000, 300_000) if sys.argv[1] == "driver" else (2, 3000, 6 << 20):
        check(library, count)
    print("passed on", MPI.Get_library_version())


if __name__ == "__main__":
    main()
