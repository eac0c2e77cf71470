// Constructors over processes of three jobs, two of which were never connected to each other.
// @ranks 2
#include "../check.h"

// Each process of `comm` must get every target's `number`, which sum to `expected`.
static void check_sum(MPI_Comm comm, int number, int expected) {
    int inter, size, sum = 0, numbers[8], got[8];
    MPI_Comm_test_inter(comm, &inter);
    if (inter) MPI_Comm_remote_size(comm, &size);
    else MPI_Comm_size(comm, &size);
    for (int i = 0; i < size; i++) numbers[i] = number;
    MPI_Alltoall(numbers, 1, MPI_INT, got, 1, MPI_INT, comm);
    for (int i = 0; i < size; i++) sum += got[i];
    CHECK_EQ(sum, expected);
}

// The parents are numbers 1 and 2, the first child is 4, and the second is 8.
static void together(MPI_Comm inter, int number) {
    MPI_Comm all, comm;
    MPI_Group group, children;
    check_sum(inter, number, number == 8 ? 7 : 8);
    MPI_Intercomm_merge(inter, number == 8, &all);
    check_sum(all, number, 15);

    MPI_Comm_split(all, number == 1 || number == 8, 0, &comm);
    check_sum(comm, number, number == 1 || number == 8 ? 9 : 6);
    MPI_Comm_free(&comm);

    MPI_Comm_group(all, &group);
    MPI_Group_incl(group, 2, (int[]){3, 2}, &children);
    if (number > 2) {
        MPI_Comm_create_from_group(children, "two", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        check_sum(comm, number, 12);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&children);
    MPI_Group_free(&group);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv) {
    MPI_Comm first = MPI_COMM_NULL, second = MPI_COMM_NULL, local = MPI_COMM_WORLD, inter;
    test_start();
    int number = argc > 1 ? atoi(argv[1]) : world_rank + 1;
    if (argc > 1) {
        MPI_Comm_get_parent(number == 4 ? &first : &second);
    } else {
        MPI_Comm_spawn(argv[0], (char *[]){"4", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &first,
                       MPI_ERRCODES_IGNORE);
        if (number == 1)
            MPI_Comm_spawn(argv[0], (char *[]){"8", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                           &second, MPI_ERRCODES_IGNORE);
    }
    // Only the first parent knows the second child, and its bridge is an intercommunicator.
    if (number != 8) MPI_Intercomm_merge(first, number == 4, &local);
    MPI_Intercomm_create(local, 0, second, 0, 5, &inter);
    together(inter, number);
    if (number != 8) {
        MPI_Comm_disconnect(&local);
        MPI_Comm_disconnect(&first);
    }
    if (second != MPI_COMM_NULL) MPI_Comm_disconnect(&second);
    return argc > 1 ? MPI_Finalize() : test_finish();
}
