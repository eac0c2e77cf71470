# What MPI.jl's `use_system_binary()` does, without Julia: it opens plain libmpi.so, and tells the ABI
# from the start of the version.
# @debian libmpich-dev libopenmpi-dev python3
# shellcheck source=tests/system/vendors.bash
source "$TEST_ROOT/tests/system/vendors.bash"
cat >setup.py <<'END'
import ctypes, re

mpi = ctypes.CDLL("libmpi.so", ctypes.RTLD_GLOBAL)
def version():
    text = ctypes.create_string_buffer(8192)
    mpi.MPI_Get_library_version(text, ctypes.byref(ctypes.c_int()))
    return text.value.decode()

if re.match(r"MPICH Version:\s+[4-9]\.\d+\.\d+\n", version()):
    abi, world = "MPICH", ctypes.c_int(0x44000000)
else:
    assert re.match(r"Open MPI v\d+\.\d+\.\d+", version()), version()
    abi, world = "OpenMPI", ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
assert "Weft" in version()
size = ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_size(world, ctypes.byref(size))
print(abi, size.value, version())
mpi.MPI_Finalize()
END

# The ABI is that of the system's own libmpi.so.
for pair in mpich4:MPICH openmpi4:OpenMPI; do
    vendor "${pair%:*}"
    mkdir "${pair#*:}" && ln -s "$library" "${pair#*:}/libmpi.so"
    LD_LIBRARY_PATH=$PWD/${pair#*:} expect "^${pair#*:} 2 Weft" mpirun -np 2 python3 setup.py
done

# On a system that has none, it is MPICH's.
unshare --mount true 2>/dev/null || skip "hiding the system's libmpi.so needs root"
# shellcheck disable=SC2016
expect '^MPICH 1 Weft' unshare --mount bash -c '
    mount --bind /dev/null "$(cc -print-file-name=libmpi.so)" && eval "$(weft env)" && python3 setup.py'
