// A message that is too long gives MPI_ERR_TRUNCATE, writes nothing past the buffer, frees its
// sender, and does not disturb the next message.
// @ranks 2
// @on shm two-copy tcp rxe siw
// @long siw
#include "p2p.h"

static void truncate_to(int room, int bytes, enum arrival arrival) {
    char *buffer = new_pattern(bytes + FENCE, 1);
    if (world_rank == 0) {
        send_when(arrival, buffer, bytes, MPI_BYTE, 1);
        send_pattern(bytes, 1, 0, 2);
    } else {
        MPI_Status status;
        memset(buffer, FENCE_BYTE, bytes + FENCE);
        CHECK_ERROR(receive_when(arrival, buffer, room, MPI_BYTE, 0, &status), MPI_ERR_TRUNCATE);
        CHECK_EQ(status.MPI_SOURCE, 0);
        CHECK_EQ(status.MPI_TAG, 0);
        receive_pattern(bytes, 0, 0, 2);
        for (int i = room; i < bytes + FENCE; i++) CHECK_EQ((unsigned char)buffer[i], FENCE_BYTE);
    }
    free(buffer);
}

static void waitall_says_which_receive_failed(void) {
    if (world_rank == 0) {
        send_pattern(8, 1, 1, 1);
        send_pattern(9, 1, 2, 2);
        return;
    }
    char buffers[2][8];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(buffers[0], 8, MPI_BYTE, 0, 1, WORLD, &requests[0]);
    MPI_Irecv(buffers[1], 8, MPI_BYTE, 0, 2, WORLD, &requests[1]);
    CHECK_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_ERROR(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK_PATTERN(buffers[0], 8, 1);
}

int main(void) {
    test_start();
    return_errors();
    for (int protocol = 0; protocol < PROTOCOLS; protocol++) {
        int bytes = PROTOCOL_SIZES[protocol];
        for (enum arrival arrival = EXPECTED; arrival <= UNEXPECTED && bytes > 0; arrival++) {
            truncate_to(0, bytes, arrival);
            truncate_to(bytes / 3, bytes, arrival);
            truncate_to(bytes - 1, bytes, arrival);
        }
    }
    waitall_says_which_receive_failed();
    return test_finish();
}
