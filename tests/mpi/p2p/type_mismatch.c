// A message that ends inside an element of a datatype with gaps is an error, and one that ends
// between two elements is not.
// @ranks 1
// @on shm
#include "p2p.h"

static int receive_bytes(int bytes, MPI_Datatype type, int into[3]) {
    const int sent[2] = {7, 8};
    return MPI_Sendrecv(sent, bytes, MPI_BYTE, 0, 0, into, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(void) {
    test_start();
    return_errors();
    MPI_Datatype every_second;
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_second);
    MPI_Type_commit(&every_second);
    int into[3] = {0};
    CHECK_ERROR(receive_bytes(sizeof(int) - 1, every_second, into), MPI_ERR_TYPE);
    CHECK_EQ(receive_bytes(sizeof(int), every_second, into), MPI_SUCCESS);
    CHECK(into[0] == 7 && into[1] == 0 && into[2] == 0);
    MPI_Type_free(&every_second);
    return test_finish();
}
