# A process that uses two ABIs gets one message that names both libraries. An idle second does no harm.
# @debian libmpich-dev libopenmpi-dev python3
# @pypi mpi4py
cc -o host "$TEST_ROOT/tests/system/programs/host.c" -ldl
cat >solver.c <<'END'
#include <mpi.h>
void idle(void) {}
void start(void) { MPI_Init(0, 0); }
void solve(void) { int x = 1; MPI_Bcast(&x, 1, MPI_INT, 0, MPI_COMM_WORLD); }
END
for wrapper in mpicc mpicc.mpich mpicc.openmpi; do
    "$wrapper" -shared -fPIC -o "lib$wrapper.so" solver.c
done

# names FIRST SECOND COMMAND...
names() {
    mpirun -np 2 "${@:3}" >output 2>&1 && fail "${*:3} ran: $(<output)"
    [[ $(grep -c 'more than one ABI' output) == 1 ]] || fail "${*:3}: $(<output)"
    for pattern in "loaded +$1" "loaded +$2" 'fix +build them all'; do expect "$pattern" cat output; done
}
weft='libmpi_abi.so.1, the ABI of Weft, for'
mpich='libmpi.so.12, the ABI of MPICH, for'
open_mpi='libmpi.so.40, the ABI of Open MPI, for'

echo '#include <mpi.h>
void solve(void); int main(void) { MPI_Init(0, 0); solve(); return MPI_Finalize(); }' >main.c
mpicc -o program main.c "$PWD/libmpicc.openmpi.so"
names "$weft the program" "$open_mpi .*/libmpicc.openmpi.so" ./program
mpicc.openmpi -o program main.c "$PWD/libmpicc.mpich.so"
names "$open_mpi the program" "$mpich .*/libmpicc.mpich.so" ./program

ours=./libmpicc.so theirs=./libmpicc.mpich.so
for order in "local $ours init local $theirs call solve 0" "local $ours init local $theirs call start 0" \
    "global $ours init local $theirs call solve 0" "local $theirs global $ours init"; do
    # shellcheck disable=SC2086
    names "$weft $ours" "$mpich $theirs" ./host $order
done
expect finished mpirun -np 2 ./host local "$ours" init call solve 0 local "$theirs" call idle 0

wheel=$(find "$TEST_MPI4PY" -type d -name mpi4py -print -quit)
export PYTHONPATH=${wheel%/*}
names "$mpich .*mpi4py" "$weft $ours" \
    python3 -c "from mpi4py import MPI; import ctypes; ctypes.CDLL('$ours').solve()"
expect 'no-binary mpi4py' cat output
names "$mpich .*mpi4py" "$weft $ours" \
    python3 -c "import ctypes; ours = ctypes.CDLL('$ours'); from mpi4py import MPI; ours.solve()"
