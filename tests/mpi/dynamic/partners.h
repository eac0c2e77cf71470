// What the tests of spawned and connected jobs share.
#ifndef PARTNERS_H
#define PARTNERS_H

#include "../check.h"

// Every process trades checked data with every one of the other group. The groups give different
// values of `side`, 0 and 1.
static inline void trade_with_all(MPI_Comm inter, int side, int remote_size) {
    int is_inter, rank, size;
    MPI_Comm_test_inter(inter, &is_inter);
    CHECK(is_inter);
    MPI_Comm_rank(inter, &rank);
    MPI_Comm_remote_size(inter, &size);
    CHECK_EQ(size, remote_size);
    const int lengths[] = {8, 300000};
    for (int i = 0; i < LENGTH(lengths); i++) {
        char *out = allocate(lengths[i]), *in = allocate(lengths[i]);
        fill_pattern(out, lengths[i], 2 * rank + side);
        for (int other = 0; other < size; other++) {
            MPI_Sendrecv(out, lengths[i], MPI_BYTE, other, i, in, lengths[i], MPI_BYTE, other, i,
                         inter, MPI_STATUS_IGNORE);
            CHECK_PATTERN(in, lengths[i], 2 * other + !side);
        }
        free(out);
        free(in);
    }
}

static inline MPI_Comm parent_comm(void) {
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    return parent;
}

static inline MPI_Info info_of(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

#endif
