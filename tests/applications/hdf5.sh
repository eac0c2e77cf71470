# Parallel HDF5, through h5py and Debian's mpi4py, writes collectively what serial HDF5 reads back.
# @debian python3-h5py-mpi hdf5-tools
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"

# Each rank has every fourth column, so that their pieces interleave in the file.
write='
import h5py, numpy, sys
from mpi4py import MPI
comm, whole = MPI.COMM_WORLD, numpy.arange(300 * 200).reshape(300, 200)
with h5py.File(sys.argv[1], "w", driver="mpio", comm=comm) as file:
    for name, chunks in ("contiguous", None), ("chunked", (64, 48)):
        data = file.create_dataset(name, whole.shape, "<i4", chunks=chunks)
        with data.collective:
            data[:, comm.rank :: comm.size] = whole[:, comm.rank :: comm.size]
'
on_weft 4 /usr/bin/python3 -c "$write" weft.h5
on_open_mpi 4 /usr/bin/python3 -c "$write" theirs.h5

if ldd /usr/bin/h5dump | grep libmpi; then fail "h5dump is not the serial one"; fi
for name in contiguous chunked; do
    h5dump -d "$name" -b LE -o values weft.h5 >/dev/null
    od -An -v -t d4 -w4 values | tr -d ' ' | cmp - <(seq 0 59999)
done
h5diff theirs.h5 weft.h5
