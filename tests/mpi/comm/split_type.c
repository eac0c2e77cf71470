// Splitting by shared hardware.
// @ranks 1 4
// @on shm mixed
#define _GNU_SOURCE
#include <sched.h>

#include "members.h"

static int split_size(int type, const char *resource) {
    MPI_Info info;
    MPI_Comm comm;
    int size = 0;
    MPI_Info_create(&info);
    if (resource) MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &comm);
    MPI_Info_free(&info);
    if (comm == MPI_COMM_NULL) return 0;
    MPI_Comm_size(comm, &size);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    return size;
}

// Confines this thread to one CPU, and counts the ranks of `host` that chose the same.
static int bind_to_one_cpu(MPI_Comm host, int host_size) {
    int cpu = sched_getcpu(), cpus[MAX_RANKS], sharing = 0;
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    CHECK_EQ(sched_setaffinity(0, sizeof set, &set), 0);
    MPI_Allgather(&cpu, 1, MPI_INT, cpus, 1, MPI_INT, host);
    for (int i = 0; i < host_size; i++) sharing += cpus[i] == cpu;
    return sharing;
}

#if MPI_VERSION >= 5
static int process_set_size(MPI_Comm parent, const char *name) {
    MPI_Info info;
    MPI_Comm comm;
    int size = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_pset_name", name);
    MPI_Comm_split_type(parent, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &comm);
    MPI_Info_free(&info);
    if (comm == MPI_COMM_NULL) return 0;
    MPI_Comm_size(comm, &size);
    MPI_Comm_free(&comm);
    return size;
}

// Process sets have names only in what descends from a session.
static void process_sets(void) {
    MPI_Session session;
    MPI_Group all, same;
    MPI_Comm comm, copy;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_excl(all, 0, NULL, &same);
    MPI_Comm_create_from_group(same, "sets", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_dup(comm, &copy);
    CHECK_EQ(process_set_size(copy, "mpi://WORLD"), world_size);
    CHECK_EQ(process_set_size(copy, "mpi://SELF"), 1);
    CHECK_EQ(process_set_size(copy, "mpi://OTHER"), 0);
    CHECK_EQ(process_set_size(MPI_COMM_WORLD, "mpi://WORLD"), 0);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    MPI_Group_free(&same);
    MPI_Group_free(&all);
    MPI_Session_finalize(&session);
}
#endif

int main(void) {
    MPI_Comm host;
    int host_size, host_rank;
    test_start();
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -world_rank, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &host_size);
    MPI_Comm_rank(host, &host_rank);
    CHECK_EQ(host_size, getenv("WEFT_PRETEND_HOSTS") ? (world_size + 1) / 2 : world_size);
    if (world_rank == 0) CHECK_EQ(host_rank, host_size - 1);

    CHECK_EQ(split_size(world_rank ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, NULL), world_rank == 0);
    CHECK_EQ(split_size(MPI_COMM_TYPE_HW_GUIDED, "mpi_shared_memory"), host_size);
    CHECK_EQ(split_size(MPI_COMM_TYPE_HW_GUIDED, "no such thing"), 0);
    CHECK_EQ(split_size(MPI_COMM_TYPE_HW_GUIDED, NULL), 0);

    int sharing = bind_to_one_cpu(host, host_size);
    CHECK_EQ(split_size(MPI_COMM_TYPE_HW_GUIDED, "hwloc://PU"), sharing);
    int unguided = split_size(MPI_COMM_TYPE_HW_UNGUIDED, NULL);
    if (host_size < world_size) CHECK_EQ(unguided, host_size);
    else if (sharing == world_size) CHECK_EQ(unguided, 0);
    else CHECK(sharing <= unguided && unguided < world_size);

#if MPI_VERSION >= 5
    MPI_Info hardware;
    char value[8];
    int flag;
    MPI_Get_hw_resource_info(&hardware);
    MPI_Info_get(hardware, "weft://PU", 7, value, &flag);
    CHECK(flag && strcmp(value, "true") == 0);
    MPI_Info_free(&hardware);
    CHECK_EQ(split_size(MPI_COMM_TYPE_RESOURCE_GUIDED, "weft://PU"), sharing);
    process_sets();
#endif
    MPI_Comm_free(&host);
    return test_finish();
}
