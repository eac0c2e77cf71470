# The checker serves the vendors' ABIs, Fortran, mpi4py and sessions.
# @debian libmpich-dev libopenmpi-dev gfortran python3
# @pypi mpi4py
# @timeout 240
# shellcheck source=tests/system/misuse.bash
source "$TEST_ROOT/tests/system/misuse.bash"

for vendor in mpich openmpi; do
    "mpicc.$vendor" -g -w -pthread -o theirs "$misuse_source"
    ends 1 out mpirun -np 3 --check ./theirs changed request
    finds out 'is changed' "$(party '\d' 'MPI_Isend .*' changed)"
    finds out 'never completed' "$(party '\d' MPI_Irecv 'left pending')"
    expect ' 2 errors in all$' cat out
done

# The array sections are copied, and Fortran's output outlasts the change of the exit status.
cat >types.F90 <<'EOF'
program types
    use MODULE
    integer :: rank, e, a(8) = 1, b(8)
    REQUEST :: request
    call MPI_Init(e)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    if (rank == 0) call MPI_Send(a, 2, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, e)
    if (rank == 1) call MPI_Recv(b, 2, RECEIVED, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    call MPI_Iallreduce(a(SECTION), b(SECTION), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    call MPI_Finalize(e)
    if (rank == 0 .and. b(3) == 2) print '(a)', 'finished'
end
EOF
mpifort -g -DMODULE=mpi_f08 '-DREQUEST=type(MPI_Request)' -DRECEIVED=MPI_INTEGER4 -DSECTION=1:8:2 -o right types.F90
ends 0 out mpirun -np 2 --check ./right
is_silent out
mpifort -g -DMODULE=mpi -DREQUEST=integer -DRECEIVED=MPI_REAL -DSECTION=1:4 -o wrong types.F90
ends 1 out mpirun -np 2 --check ./wrong
finds out 'received as another' '.* MPI_Send of 2 MPI_INTEGER .*\n.* at \S*types.F90:7\n' \
    '.* MPI_Recv of 2 MPI_REAL\n.* at \S*types.F90:8\n'
expect '^finished$' cat out

cat >script.py <<'EOF'
import array, sys
from mpi4py import MPI
comm = MPI.COMM_WORLD
if comm.rank == 0:
    comm.Send(array.array("i", [1]), 1)
else:
    comm.Recv(array.array(sys.argv[1], [0]), 0)
assert comm.sendrecv("a" * 9999, 1 - comm.rank) == "a" * 9999
if comm.allreduce(1) == 2 and comm.rank == 0:
    print("finished")
EOF
PYTHONPATH=$(dirname "$(find "$TEST_MPI4PY" -type d -name mpi4py -print -quit)")
export PYTHONPATH
ends 0 out mpirun -np 2 --check python3 script.py i
is_silent out
ends 1 out mpirun -np 2 --check python3 script.py f
finds out 'received as another' '.* MPI_Send .*\n.* at \S*script.py:5\n.* MPI_Recv .*\n.* at \S*script.py:7\n'

# With only a session, MPI ends when the program exits. No launcher is needed.
cat >session.c <<'EOF'
#include <mpi.h>
int main(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Ibarrier(comm, &request);
    return MPI_Session_finalize(&session);
}
EOF
mpicc -g -o session session.c
WEFT_CHECK=on ends 1 out ./session
finds out 'never completed' '.* MPI_Ibarrier\n +main at \S*session.c:10\n'
