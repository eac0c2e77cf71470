// Sessions communicate with no MPI_Init, can be opened again after the last has closed, and outlive
// the world model.
// @ranks singleton 3
// @on shm tcp
#include "../check.h"

static MPI_Session blamed;

static void note(MPI_Session *session, int *code, ...) {
    (void)code;
    blamed = *session;
}

static void check_key(MPI_Info info, const char *key, const char *expected) {
    char value[32];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    CHECK_MSG(found, "there is no %s", key);
    CHECK_STR(value, expected);
    MPI_Info_free(&info);
}

static void sum_ranks(MPI_Session session) {
    MPI_Group group;
    MPI_Comm comm;
    int sum;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "sum", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &world_rank);
    MPI_Comm_size(comm, &world_size);
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, world_size * (world_size - 1) / 2);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
}

static void check_process_sets(MPI_Session session) {
    int count, room = 0;
    char name[MPI_MAX_PSET_NAME_LEN];
    MPI_Info info;
    MPI_Group group;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK_EQ(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, NULL);
    CHECK_EQ(room, sizeof "mpi://SELF");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, name);
    CHECK_STR(name, "mpi://SELF");
    MPI_Session_get_pset_info(session, name, &info);
    check_key(info, "mpi_size", "1");
    CHECK_ERROR(MPI_Group_from_session_pset(session, "mpi://MOON", &group), MPI_ERR_ARG);
    CHECK(blamed == session);
}

int main(void) {
    MPI_Session session;
    MPI_Errhandler handler;
    MPI_Info info;
    int initialized;
    MPI_Session_create_errhandler(note, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "plenty");
    CHECK_ERROR(MPI_Session_init(info, handler, &session), MPI_ERR_INFO_VALUE);
    CHECK(blamed == MPI_SESSION_NULL);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(info, handler, &session);
    MPI_Errhandler_free(&handler);
    MPI_Info_free(&info);

    MPI_Initialized(&initialized);
    CHECK(!initialized);
    MPI_Session_get_info(session, &info);
    check_key(info, "thread_level", "MPI_THREAD_FUNNELED");
    check_process_sets(session);
    sum_ranks(session);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);

    test_start();
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    test_finish();
    sum_ranks(session);
    MPI_Session_finalize(&session);

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    sum_ranks(session);
    return MPI_Session_finalize(&session);
}
