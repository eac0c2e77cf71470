# A small send over RDMA stays within its budget of Weft's own instructions.
# @on rxe
# @debian valgrind
# @build tests/system/programs/counted.c
# shellcheck source=tests/system/instructions.bash
source "$TEST_ROOT/tests/system/instructions.bash"

count_instructions "-n 1 -host node1" "-n 1 -host node2" apart
within MPI_Send 780
within MPI_Isend 780
