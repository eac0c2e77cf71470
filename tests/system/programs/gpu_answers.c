// argv[1] is the answer to expect from the queries for CUDA, and argv[2] the kinds of memory.
#include "../../mpi/check.h"
#ifndef MPICH
#include <mpi-ext.h>
#endif
// A header other than Weft's tells of the build that it came with.
#ifdef WEFT_MPI_H
_Static_assert(MPIX_CUDA_AWARE_SUPPORT && !MPIX_ROCM_AWARE_SUPPORT, "the macros");
#endif

#define KINDS "mpi_memory_alloc_kinds"
#define ASSERTED "mpi_assert_memory_alloc_kinds"

static void expect_key(MPI_Info info, const char *key, const char *wanted) {
    char value[200] = "absent";
    int found;
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    CHECK_STR(value, wanted);
}

static void objects_of(MPI_Comm parent, int has_cuda, const char *kinds) {
    MPI_Info hint, used[3];
    MPI_Comm comm;
    MPI_Win window;
    MPI_File file;
    MPI_Info_create(&hint);
    MPI_Info_set(hint, ASSERTED, "system,cuda:managed");
    MPI_Comm_dup_with_info(parent, hint, &comm);
    MPI_Win_create(NULL, 0, 1, hint, parent, &window);
    MPI_File_open(parent, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, hint, &file);
    MPI_Comm_get_info(comm, &used[0]);
    MPI_Win_get_info(window, &used[1]);
    MPI_File_get_info(file, &used[2]);
    for (int i = 0; i < LENGTH(used); i++) {
        expect_key(used[i], KINDS, kinds);
        expect_key(used[i], ASSERTED, has_cuda ? "system,cuda:managed" : "absent");
        MPI_Info_free(&used[i]);
    }
    MPI_File_close(&file);
    MPI_Win_free(&window);
    MPI_Comm_free(&comm);
    MPI_Info_free(&hint);
}

#if MPI_VERSION >= 4
static void a_session_makes_its_own_request(int has_cuda) {
    const char *kinds = has_cuda ? "mpi,system,cuda,cuda:managed" : "mpi,system";
    MPI_Info info;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, KINDS, "level_zero:device,cuda:managed");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    expect_key(info, KINDS, kinds);
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    objects_of(comm, has_cuda, kinds);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}
#endif

static void queries(int has_cuda) {
    CHECK_EQ(MPIX_Query_cuda_support(), has_cuda);
#ifndef OPEN_MPI
    int cuda, hip, level_zero;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &cuda);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &hip);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_ZE, &level_zero);
    CHECK(cuda == has_cuda && !hip && !level_zero);
    CHECK(!MPIX_Query_hip_support() && !MPIX_Query_ze_support());
#endif
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 3);
    int has_cuda = atoi(argv[1]);
    const char *requested = getenv("WEFT_MEMORY_ALLOC_KINDS");
    queries(has_cuda);
    test_start();
    queries(has_cuda);
    expect_key(MPI_INFO_ENV, KINDS, requested ? requested : "absent");
    objects_of(MPI_COMM_WORLD, has_cuda, argv[2]);
#if MPI_VERSION >= 4
    a_session_makes_its_own_request(has_cuda);
#endif
    return test_finish();
}
