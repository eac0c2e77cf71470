// A job that has been disconnected or freed leaves no memory, mapping or descriptor behind, whether
// it has ended or goes on. What is still in use keeps working.
// @ranks 2
// @on shm tcp in-memory connected
#include <dirent.h>
#include <limits.h>
#include <malloc.h>
#include <unistd.h>

#include "partners.h"

#define WORLD MPI_COMM_WORLD

enum { CHILDREN = 2, ROUNDS = 4 };

static char *program;

typedef struct {
    long descriptors, rings, heap, peers;
} Usage;

static long peers(void) {
    int index, count;
    unsigned long long level;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_get_index("weft_peers", MPI_T_PVAR_CLASS_LEVEL, &index);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_read(session, handle, &level);
    MPI_T_pvar_session_free(&session);
    return (long)level;
}

static Usage usage(void) {
    Usage now = {.peers = peers()};
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors)) now.descriptors++;
    closedir(descriptors);
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) now.rings += strstr(line, "memfd:") != NULL;
    fclose(maps);
    struct mallinfo2 heap = mallinfo2();
    now.heap = (long)(heap.uordblks + heap.hblkhd);
    return now;
}

#define CHECK_AT_MOST(field)                                                                       \
    CHECK_MSG(now.field <= most.field, #field " is %ld, not %ld", now.field, most.field)

static void await_usage(Usage most) {
    for (int naps = 0;; naps++) {
        Usage now = usage();
        if (now.peers <= most.peers && now.descriptors <= most.descriptors &&
            now.rings <= most.rings && now.heap <= most.heap)
            return;
        if (naps == 2000) {
            CHECK_AT_MOST(peers);
            CHECK_AT_MOST(descriptors);
            CHECK_AT_MOST(rings);
            CHECK_AT_MOST(heap);
        }
        usleep(5000);
    }
}

static MPI_Comm spawn(char *role) {
    MPI_Comm children;
    MPI_Comm_spawn(program, (char *[]){role, NULL}, CHILDREN, MPI_INFO_NULL, 0, WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    return children;
}

static void part(MPI_Comm *inter, int round) {
    if (round % 2) MPI_Comm_free(inter);
    else MPI_Comm_disconnect(inter);
}

// One side is often still closing when the other connects again.
static void reconnect(const char *port, int side, int remote_size) {
    for (int round = 0; round < 3 * ROUNDS; round++) {
        MPI_Comm inter;
        if (side == 0) MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter);
        else MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter);
        if (round % 3) trade_with_all(inter, side, remote_size);
        part(&inter, round);
    }
}

// The last ranks have never spoken when the parent frees its communicator.
static void outlive_as_parent(void) {
    MPI_Comm inter = spawn("outlive");
    int late = 0, early = 0, claimed = 0;
    MPI_Request pending, persistent;
    MPI_Message message;
    MPI_Group children;
    MPI_Irecv(&late, 1, MPI_INT, world_rank, 0, inter, &pending);
    MPI_Comm_free(&inter);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    CHECK_EQ(late, 7);

    inter = spawn("send");
    MPI_Recv_init(&early, 1, MPI_INT, world_rank, 0, inter, &persistent);
    MPI_Comm_free(&inter);
    inter = spawn("send");
    MPI_Mprobe(world_rank, 0, inter, &message, MPI_STATUS_IGNORE);
    MPI_Comm_free(&inter);
    inter = spawn("send");
    MPI_Comm_remote_group(inter, &children);
    MPI_Comm_free(&inter);
    usleep(200000);

    inter = spawn("send");
    MPI_Group others;
    int likeness;
    MPI_Comm_remote_group(inter, &others);
    MPI_Group_compare(children, others, &likeness);
    CHECK_EQ(likeness, MPI_UNEQUAL);
    MPI_Start(&persistent);
    MPI_Wait(&persistent, MPI_STATUS_IGNORE);
    MPI_Mrecv(&claimed, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    CHECK(early == 7 && claimed == 7);
    MPI_Request_free(&persistent);
    MPI_Group_free(&children);
    MPI_Group_free(&others);
    MPI_Comm_free(&inter);
}

static void child(const char *role) {
    MPI_Comm parent = parent_comm();
    int parents, seven = 7;
    MPI_Comm_remote_size(parent, &parents);
    if (strcmp(role, "reconnect") == 0) {
        char port[MPI_MAX_PORT_NAME];
        MPI_Bcast(port, sizeof port, MPI_CHAR, 0, parent);
        MPI_Comm_disconnect(&parent);
        reconnect(port, 1, parents);
        // Stay until the parents have looked.
        while (access("done", F_OK) != 0) usleep(5000);
    } else if (strcmp(role, "outlive") == 0 || strcmp(role, "send") == 0) {
        if (role[0] == 'o') usleep(200000);
        MPI_Send(&seven, 1, MPI_INT, world_rank, 0, parent);
        if (role[0] == 's') MPI_Comm_free(&parent);
    } else {
        trade_with_all(parent, 1, parents);
        part(&parent, atoi(role));
    }
}

static void short_lives(void) {
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm children = spawn(round % 2 ? "1" : "0");
        trade_with_all(children, 0, CHILDREN);
        part(&children, round);
    }
}

static void meet_and_part(Usage most) {
    short_lives();
    outlive_as_parent();
    await_usage(most);

    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm children = spawn("reconnect");
    if (world_rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, world_rank == 0 ? MPI_ROOT : MPI_PROC_NULL, children);
    MPI_Comm_disconnect(&children);
    reconnect(port, 0, CHILDREN);
    if (world_rank == 0) MPI_Close_port(port);
    await_usage(most);
}

int main(int argc, char **argv) {
    int provided;
    program = argv[0];
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    test_start();
    if (argc > 1) {
        child(argv[1]);
        return MPI_Finalize();
    }
    MPI_Barrier(WORLD);
    // The first time opens devices, and makes tables and pools grow.
    meet_and_part((Usage){LONG_MAX, LONG_MAX, LONG_MAX, peers()});
    Usage most = usage();
    most.heap += 32 * KIB;
    // For a while after it has lost a connection, a rank holds one socket to tell its host so.
    most.descriptors++;
    meet_and_part(most);
    MPI_Barrier(WORLD);
    fclose(fopen("done", "w"));
    return test_finish();
}
