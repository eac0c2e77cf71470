// Each end may lay the same data out in its own way, and the gaps are left alone.
// @ranks 2
// @on shm two-copy tcp rxe siw
#include "p2p.h"

// An odd block length makes frames end in the middle of blocks.
enum { BLOCK = 3, GAP_VALUE = -1 };

static void deliver(int blocks, int sender_stride, int receiver_stride, enum arrival arrival) {
    int stride = world_rank == 0 ? sender_stride : receiver_stride, length = blocks * stride;
    int *expected = allocate(length * sizeof(int)), *received = allocate(length * sizeof(int));
    for (int i = 0; i < length; i++) {
        expected[i] = i % stride < BLOCK ? blocks + i / stride * BLOCK + i % stride : GAP_VALUE;
        received[i] = GAP_VALUE;
    }
    MPI_Datatype type;
    MPI_Type_vector(blocks, BLOCK, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (world_rank == 0) {
        send_when(arrival, expected, 1, type, 1);
    } else {
        MPI_Status status;
        receive_when(arrival, received, 1, type, 0, &status);
        CHECK_STATUS(status, 0, 0, blocks * BLOCK * sizeof(int));
        for (int i = 0; i < length; i++) CHECK_EQ(received[i], expected[i]);
    }
    MPI_Type_free(&type);
    free(expected);
    free(received);
}

int main(void) {
    static const int strides[][2] = {{BLOCK, 4}, {5, BLOCK}, {4, 7}};
    test_start();
    for (int protocol = 0; protocol < PROTOCOLS; protocol++) {
        int blocks = PROTOCOL_SIZES[protocol] / (BLOCK * sizeof(int));
        for (int i = 0; i < LENGTH(strides); i++) {
            deliver(blocks, strides[i][0], strides[i][1], EXPECTED);
            deliver(blocks, strides[i][0], strides[i][1], UNEXPECTED);
        }
    }
    return test_finish();
}
