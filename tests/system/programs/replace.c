// Usage: replace [HOST]
// Rank 0 waits for the death of the last rank, which kills itself unless a HOST is to be lost. It
// then spawns ranks that live or die in several ways.
#include "../../mpi/resilience/deaths.h"

static char *program;

static int receive(MPI_Comm comm, int from, char *text) {
    return MPI_Recv(text, MPI_MAX_PROCESSOR_NAME, MPI_CHAR, from, 0, comm, MPI_STATUS_IGNORE);
}

static void await_loss(MPI_Comm comm, int rank) {
    char text[MPI_MAX_PROCESSOR_NAME];
    CHECK_ERROR(receive(comm, rank, text), MPIX_ERR_PROC_FAILED);
}

static int spawn(char *role, int count, MPI_Info info, MPI_Comm *children) {
    char *arguments[] = {"child", role, NULL};
    return MPI_Comm_spawn(program, arguments, count, info, 0, MPI_COMM_SELF, children,
                          MPI_ERRCODES_IGNORE);
}

static void be_child(MPI_Comm parent, const char *role) {
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    int len;
    MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
    if (strcmp(role, "orphan") == 0) {
        MPI_Send(NULL, 0, MPI_CHAR, 0, 0, parent);
        await_loss(parent, 0);
        puts("the child has outlived its parent");
        return;
    }
    CHECK_EQ(receive(parent, 0, host), MPI_SUCCESS);
    if (strcmp(role, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Get_processor_name(host, &len);
    MPI_Ssend(host, len + 1, MPI_CHAR, 0, 0, parent);
    raise(SIGKILL);
}

static void be_parent(const char *lost_host) {
    char text[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm children;
    await_loss(MPI_COMM_WORLD, world_size - 1);
    if (lost_host) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", lost_host);
        CHECK_ERROR(spawn("die", 1, info, &children), MPI_ERR_SPAWN);
        MPI_Info_free(&info);
    }
    // The second must not be taken for the first.
    for (int round = 0; round < 2; round++) {
        CHECK_EQ(spawn("die", 1, MPI_INFO_NULL, &children), MPI_SUCCESS);
        CHECK_EQ(MPI_Send(NULL, 0, MPI_CHAR, 0, 0, children), MPI_SUCCESS);
        CHECK_EQ(receive(children, 0, text), MPI_SUCCESS);
        printf("replaced on %s\n", text);
        await_loss(children, 0);
        CHECK(MPI_Comm_disconnect(&children) != MPI_SUCCESS || children == MPI_COMM_NULL);
    }
    CHECK_ERROR(spawn("early", 2, MPI_INFO_NULL, &children), MPIX_ERR_PROC_FAILED);

    CHECK_EQ(spawn("abort", 2, MPI_INFO_NULL, &children), MPI_SUCCESS);
    CHECK_EQ(MPI_Send(NULL, 0, MPI_CHAR, 1, 0, children), MPI_SUCCESS);
    await_loss(children, 0);

    CHECK_EQ(spawn("orphan", 1, MPI_INFO_NULL, &children), MPI_SUCCESS);
    CHECK_EQ(receive(children, 0, text), MPI_SUCCESS);
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    program = argv[0];
    if (argc == 3 && strcmp(argv[2], "early") == 0 && atoi(getenv("PMI_RANK")) == 1) raise(SIGKILL);
    test_start();
    return_errors();
    MPI_Comm parent, other;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        be_child(parent, argv[2]);
        return MPI_Finalize();
    }
    if (argc == 2) printf("rank %d is ready as %d\n", world_rank, getpid());
    if (world_rank == world_size - 1) {
        usleep(argc == 2 ? 100000000 : 200000);
        raise(SIGKILL);
    }
    // Nobody connects.
    char port[MPI_MAX_PORT_NAME];
    MPI_Open_port(MPI_INFO_NULL, port);
    CHECK_ERROR(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other),
                MPIX_ERR_PROC_FAILED);
    if (world_rank == 0) be_parent(argv[1]);
    return MPI_Finalize();
}
