// Receives that first ask what has come.
#include "kernel.h"

enum { BLOCKING, POLLED, MATCHED, MATCHED_AND_POLLED };

static void probe_and_receive(const struct work *work) {
    MPI_Status status;
    MPI_Message message;
    int found = 0, bytes;
    if (work->variant == BLOCKING) MPI_Probe(peer, 0, WORLD, &status);
    else if (work->variant == MATCHED) MPI_Mprobe(peer, 0, WORLD, &message, &status);
    else if (work->variant == POLLED)
        while (!found) MPI_Iprobe(peer, 0, WORLD, &found, &status);
    else
        while (!found) MPI_Improbe(peer, 0, WORLD, &found, &message, &status);
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    require(bytes == work->size, "wrong length");
    if (work->variant >= MATCHED) MPI_Mrecv(work->in, bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    else MPI_Recv(work->in, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
}

// One way.
static double probed(const struct work *work, int repeats) {
    fill(work->out, work->words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        if (side == 1) probe_and_receive(work);
        MPI_Send(work->out, work->size, MPI_BYTE, peer, 0, WORLD);
        if (side == 0) probe_and_receive(work);
    }
    double seconds = each(start, 2.0 * repeats);
    verify(work->in, work->words, repeats + peer);
    return seconds;
}

static double in_vain(const struct work *work, int repeats) {
    int found = 0;
    (void)work;
    double start = started();
    for (int i = 0; i < repeats && !found; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
    double seconds = each(start, repeats);
    require(!found, "found a message that nobody sent");
    return seconds;
}

static void add_kernels(void) {
    ADD("probe", probed, "sml", BLOCKING, .floor = "ring");
    ADD("iprobe", probed, "sm", POLLED, .floor = "ring");
    ADD("mprobe", probed, "sml", MATCHED, .floor = "ring");
    ADD("improbe", probed, "sm", MATCHED_AND_POLLED, .floor = "ring");
    ADD("iprobe_in_vain", in_vain, "w");
}

const struct family PROBE = {"probe", add_kernels, .takes_pairs = true};
