// The queries about MPI's state before MPI_Init, while it runs, and after MPI_Finalize.
// @ranks singleton 2
// @on shm
#include <pthread.h>
#include <unistd.h>

#include "../check.h"

static int cleanups;

static void check_phase(int initialized, int finalized) {
    int flag = -1, version, subversion, length;
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);
    MPI_Get_version(&version, &subversion);
    CHECK(version == 5 && subversion == 0);
    MPI_Get_library_version(library, &length);
    CHECK(strncmp(library, "Weft ", 5) == 0 && length == (int)strlen(library));
}

// The attributes of MPI_COMM_SELF go first, in reverse order, while MPI still works.
static int clean_up(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)state;
    CHECK(comm == MPI_COMM_SELF);
    CHECK_EQ((intptr_t)value, cleanups++);
    check_phase(1, 0);
    return MPI_Barrier(MPI_COMM_WORLD);
}

static void *ask_if_main(void *flag) {
    MPI_Is_thread_main(flag);
    return NULL;
}

static void check_threads(void) {
    int level, is_main;
    pthread_t other;
    MPI_Query_thread(&level);
    CHECK_EQ(level, MPI_THREAD_SERIALIZED);
    ask_if_main(&is_main);
    CHECK_EQ(is_main, 1);
    pthread_create(&other, NULL, ask_if_main, &is_main);
    pthread_join(other, NULL);
    CHECK_EQ(is_main, 0);
}

static void check_host(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[256];
    int length;
    MPI_Get_processor_name(name, &length);
    gethostname(host, sizeof host);
    CHECK_STR(name, host);
    CHECK_EQ(length, strlen(host));
    double before = MPI_Wtime();
    usleep(2000);
    CHECK(MPI_Wtime() - before >= 0.0019 && MPI_Wtick() > 0);
    CHECK_EQ(MPI_Pcontrol(1, "more", 2.5), MPI_SUCCESS);
}

static void check_memory(void) {
    char *memory;
    MPI_Alloc_mem(MIB, MPI_INFO_NULL, &memory);
    fill_pattern(memory, MIB, 1);
    CHECK_ERROR(MPI_Free_mem(memory + 1), MPI_ERR_BASE);
    CHECK_EQ(MPI_Free_mem(memory), MPI_SUCCESS);
    CHECK_ERROR(MPI_Alloc_mem(INTPTR_MAX / 2, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
}

int main(void) {
    int provided, key;
    check_phase(0, 0);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    CHECK_EQ(provided, MPI_THREAD_SERIALIZED);
    test_start();
    return_errors();
    check_phase(1, 0);
    CHECK_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    check_threads();
    check_host();
    check_memory();
    for (intptr_t turn = 1; turn >= 0; turn--) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)turn);
    }
    void *kept;
    MPI_Alloc_mem(MIB, MPI_INFO_NULL, &kept);
    test_finish();
    // As the destructors of Boost.MPI's objects do.
    CHECK_EQ(MPI_Free_mem(kept), MPI_SUCCESS);
    CHECK_EQ(cleanups, 2);
    check_phase(1, 1);
    return 0;
}
