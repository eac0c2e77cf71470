// What programs for the vendors' MPIs use beyond MPI 5.0, and where Open MPI's behaviour differs.
#include <unistd.h>

#include "../../mpi/check.h"
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

// Open MPI 4 declares the markers only if it was configured to, but its library always has them.
#ifndef MPI_LB
extern struct ompi_predefined_datatype_t ompi_mpi_lb, ompi_mpi_ub;
#define MPI_LB ((MPI_Datatype) & ompi_mpi_lb)
#define MPI_UB ((MPI_Datatype) & ompi_mpi_ub)
#endif

static void made_handles_pass_through_fortran(void) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Status status, back;
    MPI_Fint fields[sizeof status / sizeof(MPI_Fint)];
    int values[3] = {0}, count;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(copy)) == copy);
    MPI_Irecv(values, 3, MPI_INT, world_rank, 7, copy, &request);
    MPI_Send((int[]){1, 2}, 2, MPI_INT, world_rank, 7, copy);
    request = MPI_Request_f2c(MPI_Request_c2f(request));
    MPI_Wait(&request, &status);
    CHECK(request == MPI_REQUEST_NULL);
    MPI_Status_c2f(&status, fields);
    MPI_Status_f2c(fields, &back);
    MPI_Get_count(&back, MPI_INT, &count);
    CHECK(count == 2 && back.MPI_TAG == 7 && values[1] == 2);
    MPI_Comm_free(&copy);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_ERROR(MPI_Barrier(MPI_Comm_f2c(12345)), MPI_ERR_COMM);
}

static void removed_functions_work(void) {
    MPI_Datatype padded, types[] = {MPI_LB, MPI_INT, MPI_UB};
    MPI_Aint places[] = {-4, 0, 20}, address, extent, bound;
    MPI_Type_struct(3, (int[]){1, 2, 1}, places, types, &padded);
    MPI_Type_extent(padded, &extent);
    MPI_Type_lb(padded, &bound);
    CHECK(extent == 24 && bound == -4);
    MPI_Type_free(&padded);
    MPI_Address(&extent, &address);
    CHECK_EQ(address, &extent);
    MPI_Errhandler handler;
    MPI_Errhandler_get(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
}

#ifdef OPEN_MPI
static void errors_are_classes(void) {
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    CHECK_EQ(MPI_Send(text, 1, MPI_CHAR, 0, -5, MPI_COMM_WORLD), MPI_ERR_TAG);
    MPI_Error_string(MPI_ERR_TAG, text, &length);
    CHECK_MSG(strstr(text, "MPI_Send: tag is -5"), "the string is %s", text);
    CHECK_EQ(MPI_Barrier(NULL), MPI_ERR_COMM);
    CHECK_EQ(MPI_Barrier((MPI_Comm)MPI_INT), MPI_ERR_COMM);
    CHECK_EQ(MPI_Send(text, 1, (MPI_Datatype)7, 0, 0, MPI_COMM_WORLD), MPI_ERR_TYPE);
}

static void every_key_fits(void) {
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY], value[MPI_MAX_INFO_VAL];
    int keys, found;
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_get_nkeys(info, &keys);
    CHECK(keys > 0);
    for (int n = 0; n < keys; n++) {
        MPI_Info_get_nthkey(info, n, key);
        MPI_Info_get(info, key, sizeof value - 1, value, &found);
        CHECK_MSG(found, "the key %s was cut short", key);
    }
    MPI_Info_free(&info);
}

static void splits_by_hardware(void) {
    for (int type = OMPI_COMM_TYPE_HWTHREAD; type <= OMPI_COMM_TYPE_HOST; type++) {
        MPI_Comm part;
        int size = 0;
        CHECK_EQ(MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, MPI_INFO_NULL, &part), MPI_SUCCESS);
        MPI_Comm_size(part, &size);
        CHECK(size >= (type == OMPI_COMM_TYPE_HOST ? world_size : 1));
        MPI_Comm_free(&part);
    }
}
#endif

#if OMPI_MAJOR_VERSION == 4
// Of the draft names, this one has arguments on the stack, an int among them.
static void draft_collectives_work(void) {
    int *all = allocate(world_size * sizeof(int)), root = world_size - 1;
    MPI_Request request;
    MPIX_Gather_init(&world_rank, 1, MPI_INT, all, 1, MPI_INT, root, MPI_COMM_WORLD, MPI_INFO_NULL,
                     &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int rank = 0; world_rank == root && rank < world_size; rank++) CHECK_EQ(all[rank], rank);
    MPI_Request_free(&request);
    free(all);
}
#endif

#ifdef MPIX_C_FLOAT16
// mpi4py sends numpy's float16 as this type, and decodes it from the types that it is built into.
static void half_precision_works(void) {
    const uint16_t one = 0x3c00, two = 0x4000, three = 0x4200;
    uint16_t sum = two;
    CHECK_EQ(MPI_Reduce_local(&one, &sum, 1, MPIX_C_FLOAT16, MPI_SUM), MPI_SUCCESS);
    CHECK_EQ(sum, three);

    MPI_Datatype copy, inner;
    CHECK_EQ(MPI_Type_dup(MPIX_C_FLOAT16, &copy), MPI_SUCCESS);
    MPI_Type_get_contents(copy, 0, 0, 1, NULL, NULL, &inner);
    CHECK(inner == MPIX_C_FLOAT16);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(inner)) == MPIX_C_FLOAT16);
    MPI_Type_free(&copy);
}
#endif

int main(void) {
    test_start();
    return_errors();
    made_handles_pass_through_fortran();
    removed_functions_work();
    CHECK_EQ(MPIX_Query_cuda_support(), access("/dev/nvidiactl", F_OK) == 0);
#ifdef MPIX_C_FLOAT16
    half_precision_works();
#endif
#ifdef OPEN_MPI
    errors_are_classes();
    every_key_fits();
    splits_by_hardware();
#else
    int is_supported = 1;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &is_supported);
    CHECK_EQ(is_supported + MPIX_Query_hip_support() + MPIX_Query_ze_support(), 0);
#endif
#if OMPI_MAJOR_VERSION == 4
    draft_collectives_work();
#endif
    return test_finish();
}
