// Checks of the collectives that move data, for a communicator of either kind.
#ifndef MOVEMENT_H
#define MOVEMENT_H

#include "blocks.h"

enum { EVERYONE = -1 };

struct movement {
    const struct team *team;
    uint64_t seed;
    int units;
    enum variety variety;
    enum form form;
    int in_place;
    struct root root;
};

static uint64_t message(const struct movement *m, int from, int to) {
    return mix(mix(m->seed, from), to);
}

// The size of that message. A quarter of the varying ones are empty.
static int units_of(const struct movement *m, int from, int to) {
    if (m->variety == EVEN) return m->units;
    int swap = m->in_place && to != EVERYONE && to < from; // In place, both ways are equal.
    uint64_t random = mix(swap ? message(m, to, from) : message(m, from, to), 1);
    return random % 4 == 0 ? 0 : (int)(random / 4 % (2 * m->units + 1));
}

// One block for what `owner` sends to everyone, or gets from the root.
static struct blocks single_block(const struct movement *m, int present, int owner) {
    int units = units_of(m, owner, EVERYONE);
    return make_blocks(present, &units, EVEN, mix(m->seed, 2 * m->team->id));
}

// The same for each peer.
static struct blocks peers_blocks(const struct movement *m, int present) {
    int units[MAX_BLOCKS], peers = present ? m->team->peers : 0;
    for (int i = 0; i < peers; i++) units[i] = units_of(m, m->team->first_peer + i, EVERYONE);
    return make_blocks(peers, units, m->variety, mix(m->seed, 2 * m->team->id + 1));
}

static void check_bcast(const struct movement *m) {
    int present = m->root.here || m->root.member;
    struct blocks data = single_block(m, present, m->root.id);
    if (present) (m->root.here ? fill_block : expect_block)(&data, 0, message(m, 0, EVERYONE));
    RUN(m->form, Bcast, bcast, data.memory, EVEN_ARGS(data), m->root.argument, m->team->comm);
    check_and_free(&data, "bcast", m->seed);
}

// Sets up a gather or an allgather, and returns the sendbuf argument.
static const void *prepare_gather(const struct movement *m, int sends, int receives,
                                  struct blocks *send, struct blocks *into) {
    const struct team *team = m->team;
    int in_place = m->in_place && receives;
    *send = single_block(m, sends && !in_place, team->id);
    *into = peers_blocks(m, receives);
    for (int i = 0; receives && i < team->peers; i++)
        expect_block(into, i, message(m, team->first_peer + i, EVERYONE));
    if (sends)
        fill_block(in_place ? into : send, in_place ? team->rank : 0,
                   message(m, team->id, EVERYONE));
    return in_place ? MPI_IN_PLACE : send->memory;
}

static void check_gather(const struct movement *m) {
    struct blocks send, into;
    const void *from = prepare_gather(m, m->root.member, m->root.here, &send, &into);
    if (m->variety == EVEN)
        RUN(m->form, Gather, gather, from, EVEN_ARGS(send), into.memory, EVEN_ARGS(into),
            m->root.argument, m->team->comm);
    else
        RUN(m->form, Gatherv, gatherv, from, EVEN_ARGS(send), into.memory, VARYING_ARGS(into),
            m->root.argument, m->team->comm);
    check_and_free(&send, "gather's sendbuf", m->seed);
    check_and_free(&into, "gather", m->seed);
}

static void check_allgather(const struct movement *m) {
    struct blocks send, into;
    const void *from = prepare_gather(m, 1, 1, &send, &into);
    if (m->variety == EVEN)
        RUN(m->form, Allgather, allgather, from, EVEN_ARGS(send), into.memory, EVEN_ARGS(into),
            m->team->comm);
    else
        RUN(m->form, Allgatherv, allgatherv, from, EVEN_ARGS(send), into.memory, VARYING_ARGS(into),
            m->team->comm);
    check_and_free(&send, "allgather's sendbuf", m->seed);
    check_and_free(&into, "allgather", m->seed);
}

static void check_scatter(const struct movement *m) {
    const struct team *team = m->team;
    int in_place = m->in_place && m->root.here, receives = m->root.member && !in_place;
    struct blocks send = peers_blocks(m, m->root.here), into = single_block(m, receives, team->id);
    for (int i = 0; m->root.here && i < team->peers; i++)
        fill_block(&send, i, message(m, team->first_peer + i, EVERYONE));
    if (receives) expect_block(&into, 0, message(m, team->id, EVERYONE));
    void *to = in_place ? MPI_IN_PLACE : into.memory;
    if (m->variety == EVEN)
        RUN(m->form, Scatter, scatter, send.memory, EVEN_ARGS(send), to, EVEN_ARGS(into),
            m->root.argument, team->comm);
    else
        RUN(m->form, Scatterv, scatterv, send.memory, VARYING_ARGS(send), to, EVEN_ARGS(into),
            m->root.argument, team->comm);
    check_and_free(&send, "scatter's sendbuf", m->seed);
    check_and_free(&into, "scatter", m->seed);
}

static void check_alltoall(const struct movement *m) {
    const struct team *team = m->team;
    int sent[MAX_BLOCKS], received[MAX_BLOCKS];
    for (int i = 0; i < team->peers; i++) {
        sent[i] = units_of(m, team->id, team->first_peer + i);
        received[i] = units_of(m, team->first_peer + i, team->id);
    }
    uint64_t random = mix(m->seed, team->id);
    struct blocks send = make_blocks(m->in_place ? 0 : team->peers, sent, m->variety, random);
    struct blocks into = make_blocks(team->peers, received, m->variety, random + 1);
    for (int i = 0; i < team->peers; i++) {
        fill_block(m->in_place ? &into : &send, i, message(m, team->id, team->first_peer + i));
        expect_block(&into, i, message(m, team->first_peer + i, team->id));
    }
    const void *from = m->in_place ? MPI_IN_PLACE : send.memory;
    if (m->variety == EVEN)
        RUN(m->form, Alltoall, alltoall, from, EVEN_ARGS(send), into.memory, EVEN_ARGS(into),
            team->comm);
    else if (m->variety == VARYING)
        RUN(m->form, Alltoallv, alltoallv, from, VARYING_ARGS(send), into.memory,
            VARYING_ARGS(into), team->comm);
    else
        RUN(m->form, Alltoallw, alltoallw, from, TYPED_ARGS(send), into.memory, TYPED_ARGS(into),
            team->comm);
    check_and_free(&send, "alltoall's sendbuf", m->seed);
    check_and_free(&into, "alltoall", m->seed);
}

static struct movement next_movement(const struct team *team, int units, enum variety variety,
                                     int in_place) {
    static uint64_t seed;
    seed++;
    return (struct movement){team,
                             seed,
                             units,
                             variety,
                             (enum form)(mix(seed, 1) % FORMS),
                             in_place,
                             choose_root(team, mix(seed, 2))};
}

static void check_all(const struct team *team, int units) {
    for (int in_place = 0; in_place < (team->inter ? 1 : 2); in_place++)
        for (enum variety variety = EVEN; variety <= TYPED; variety++) {
            struct movement m = next_movement(team, units, variety, in_place);
            check_alltoall(&m);
            if (variety == TYPED) continue;
            check_bcast(&m);
            check_gather(&m);
            check_scatter(&m);
            check_allgather(&m);
        }
}

static void run_long_broadcasts(const struct team *team) {
    // Around the start of pipelining, and a whole number of segments.
    static const int bcast_units[] = {512 * KIB / UNIT_BYTES, 512 * KIB / UNIT_BYTES + 1, 64 * KIB};
    for (int i = 0; i < 2 * LENGTH(bcast_units); i++) {
        struct movement m = next_movement(team, bcast_units[i / 2], EVEN, 0);
        check_bcast(&m);
    }
}

static inline void run_movements(const struct team *team, int large) {
    static const int thresholds[] = {0, 256, KIB, 8 * KIB};
    for (int i = 0; i < LENGTH(thresholds) - !large; i++) {
        check_all(team, thresholds[i] / UNIT_BYTES);
        check_all(team, thresholds[i] / UNIT_BYTES + 1);
    }
    if (!large) return;
    for (int i = 0; i < (in_lab() ? 2 : 10); i++) check_all(team, (int)(mix(i, 3) % (4 << i % 8)));
    check_all(team, 70 * KIB / UNIT_BYTES);
    run_long_broadcasts(team);
}

#endif
