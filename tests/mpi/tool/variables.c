// Control variables are the real settings, and performance variables the engine's real levels.
// @ranks 2
// @on shm
// @env WEFT_UNEXPECTED_LIMIT=64M
#include "../check.h"

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

static MPI_T_cvar_handle setting(const char *name) {
    int index, count;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(count <= 256);
    return handle;
}

static const char *text_of(MPI_T_cvar_handle handle) {
    static char text[256];
    OK(MPI_T_cvar_read(handle, text));
    return text;
}

static void every_setting_is_described(void) {
    int settings, in_categories = 0, categories, index;
    OK(MPI_T_cvar_get_num(&settings));
    for (int i = 0; i < settings; i++) {
        char name[100];
        int name_len = sizeof name, desc_len = 0, bind;
        MPI_Datatype type;
        OK(MPI_T_cvar_get_info(i, name, &name_len, NULL, &type, NULL, NULL, &desc_len, &bind,
                               NULL));
        CHECK(name_len == (int)strlen(name) + 1 && desc_len > 10);
        CHECK(type == MPI_CHAR && bind == MPI_T_BIND_NO_OBJECT);
        OK(MPI_T_cvar_get_index(name, &index));
        CHECK_EQ(index, i);
    }
    CHECK_EQ(MPI_T_cvar_get_index("WEFT_NOTHING", &index), MPI_T_ERR_INVALID_NAME);
    OK(MPI_T_category_get_num(&categories));
    for (int i = 0, members; i < categories; i++) {
        OK(MPI_T_category_get_info(i, NULL, NULL, NULL, NULL, &members, NULL, NULL));
        in_categories += members;
    }
    CHECK_EQ(in_categories, settings);
    CHECK_EQ(MPI_T_category_get_cvars(categories, 1, &index), MPI_T_ERR_INVALID_INDEX);
    OK(MPI_T_event_get_num(&index));
    CHECK_EQ(index, 0);
}

static void unexpected_bytes_rise_and_fall(void) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle level;
    int index, count;
    unsigned long long bytes;
    char message[1000] = {0};
    OK(MPI_T_pvar_get_index("weft_unexpected_bytes", MPI_T_PVAR_CLASS_LEVEL, &index));
    OK(MPI_T_pvar_session_create(&session));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &level, &count));
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    CHECK_EQ(MPI_T_pvar_stop(session, level), MPI_T_ERR_PVAR_NO_STARTSTOP);
    if (world_rank == 0) {
        MPI_Send(message, sizeof message, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        OK(MPI_T_pvar_read(session, level, &bytes));
        CHECK(bytes >= sizeof message);
        MPI_Recv(message, sizeof message, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        OK(MPI_T_pvar_read(session, level, &bytes));
        CHECK_EQ(bytes, 0);
    }
    OK(MPI_T_pvar_session_free(&session));
    CHECK_EQ(MPI_T_pvar_read(session, level, &bytes), MPI_T_ERR_INVALID_SESSION);
}

int main(void) {
    int number;
    CHECK_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &number));
    every_setting_is_described();
    MPI_T_cvar_handle limit = setting("WEFT_UNEXPECTED_LIMIT");
    CHECK(strncmp(text_of(limit), "64", 2) == 0);
    CHECK_EQ(MPI_T_cvar_write(limit, "plenty"), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_write(limit, "32M"));

    test_start();
    CHECK(strncmp(text_of(limit), "32", 2) == 0);
    CHECK_EQ(MPI_T_cvar_write(limit, "16M"), MPI_T_ERR_CVAR_SET_NEVER);
    OK(MPI_T_cvar_handle_free(&limit));
    CHECK_EQ(MPI_T_cvar_read(limit, &number), MPI_T_ERR_INVALID_HANDLE);
    unexpected_bytes_rise_and_fall();
    OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return test_finish();
}
