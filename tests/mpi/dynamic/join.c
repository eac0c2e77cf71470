// Two processes connect over a socket of their own, which is theirs again afterwards.
// @ranks 2
#include "partners.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(void) {
    test_start();
    return_errors();
    struct sockaddr_un address = {AF_UNIX, "meeting"};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (world_rank == 0) {
        CHECK_EQ(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
        CHECK_EQ(listen(fd, 1), 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        fd = accept(fd, NULL, NULL);
    } else {
        CHECK_EQ(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    }

    MPI_Comm inter;
    CHECK_EQ(MPI_Comm_join(fd, &inter), MPI_SUCCESS);
    char byte = (char)('a' + world_rank);
    CHECK_EQ(write(fd, &byte, 1), 1);
    trade_with_all(inter, world_rank, 1);
    CHECK_EQ(read(fd, &byte, 1), 1);
    CHECK_EQ(byte, 'b' - world_rank);
    MPI_Comm_disconnect(&inter);

    if (world_rank == 0) CHECK_ERROR(MPI_Comm_join(fd, &inter), MPI_ERR_PORT);
    close(fd);
    CHECK_ERROR(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_join(STDERR_FILENO, &inter), MPI_ERR_ARG);
    return test_finish();
}
