// Each kind of window under each kind of synchronisation. Both ranks of a pair are origins. The
// time is for one access and the synchronisation that completes it.
#include "kernel.h"

enum kind { CREATED, ALLOCATED, SHARED, DYNAMIC };
enum sync { FENCE, PSCW, LOCK, FLUSH };
enum access {
    PUT,
    GET,
    ACCUMULATE,
    PUT_WORDS,
    PUT_STRIDED,
    RPUT,
    RGET,
    GET_ACCUMULATE,
    FETCH_AND_OP,
    COMPARE_AND_SWAP,
};

static MPI_Win window;
static MPI_Group partner;
static MPI_Datatype alternate;
static uint64_t *memory;
// Where the peer's memory begins.
static MPI_Aint base;

static size_t exposed_bytes(const struct work *work) {
    return (work->variant == PUT_STRIDED ? 2 : 1) * (size_t)work->size;
}

static void open_row(const struct work *work) {
    size_t bytes = exposed_bytes(work);
    MPI_Group world;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &peer, &partner);
    MPI_Group_free(&world);
    MPI_Type_vector(work->words, 1, 2, MPI_LONG, &alternate);
    MPI_Type_commit(&alternate);
    base = 0;
    if (work->kind == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    } else if (work->kind == SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    } else if (work->kind == CREATED) {
        MPI_Win_create(memory = page_aligned(bytes), bytes, 1, MPI_INFO_NULL, WORLD, &window);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
        MPI_Win_attach(window, memory = page_aligned(bytes), bytes);
        MPI_Get_address(memory, &base);
        MPI_Sendrecv_replace(&base, 1, MPI_AINT, peer, 0, peer, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void close_row(const struct work *work) {
    if (work->kind == DYNAMIC) MPI_Win_detach(window, memory);
    MPI_Win_free(&window);
    if (work->kind == CREATED || work->kind == DYNAMIC) free(memory);
    MPI_Type_free(&alternate);
    MPI_Group_free(&partner);
}

// The access that `turn` others have come before. Its buffers last until it is complete.
static void access_peer(const struct work *work, long turn) {
    static const long ONE = 1;
    static long expected, next;
    uint64_t *out = work->out, *in = work->in;
    int n = work->words;
    MPI_Request request;
    switch ((enum access)work->variant) {
    case PUT:
        MPI_Put(out, n, MPI_LONG, peer, base, n, MPI_LONG, window);
        break;
    case GET:
        MPI_Get(in, n, MPI_LONG, peer, base, n, MPI_LONG, window);
        break;
    case ACCUMULATE:
        MPI_Accumulate(out, n, MPI_LONG, peer, base, n, MPI_LONG, MPI_SUM, window);
        break;
    case PUT_WORDS:
        for (int i = 0; i < n; i++)
            MPI_Put(out + i, 1, MPI_LONG, peer, base + 8 * i, 1, MPI_LONG, window);
        break;
    case PUT_STRIDED:
        MPI_Put(out, n, MPI_LONG, peer, base, 1, alternate, window);
        break;
    case RPUT:
        MPI_Rput(out, n, MPI_LONG, peer, base, n, MPI_LONG, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case RGET:
        MPI_Rget(in, n, MPI_LONG, peer, base, n, MPI_LONG, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case GET_ACCUMULATE:
        MPI_Get_accumulate(out, n, MPI_LONG, in, n, MPI_LONG, peer, base, n, MPI_LONG, MPI_SUM,
                           window);
        break;
    case FETCH_AND_OP:
        MPI_Fetch_and_op(&ONE, in, MPI_LONG, peer, base, MPI_SUM, window);
        break;
    case COMPARE_AND_SWAP:
        expected = turn, next = turn + 1;
        MPI_Compare_and_swap(&next, &expected, in, MPI_LONG, peer, base, window);
        break;
    }
}

static bool only_reads(const struct work *work) {
    return work->variant == GET || work->variant == RGET;
}

static void epoch(const struct work *work, long turn) {
    enum sync sync = work->form;
    if (sync == PSCW) {
        MPI_Win_post(partner, 0, window);
        MPI_Win_start(partner, 0, window);
    } else if (sync == LOCK) {
        MPI_Win_lock(only_reads(work) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, peer, 0, window);
    }
    access_peer(work, turn);
    if (sync == FLUSH) {
        MPI_Win_flush(peer, window);
    } else if (sync == FENCE) {
        MPI_Win_fence(0, window);
    } else if (sync == LOCK) {
        MPI_Win_unlock(peer, window);
    } else {
        MPI_Win_complete(window);
        MPI_Win_wait(window);
    }
}

static void check(const struct work *work, uint64_t repeats) {
    enum access access = work->variant;
    uint64_t theirs = repeats + peer;
    if (only_reads(work)) {
        verify(work->in, work->words, theirs);
    } else if (access == FETCH_AND_OP || access == COMPARE_AND_SWAP) {
        require(work->in[0] == repeats - 1 && memory[0] == repeats, "wrong count");
    } else if (access == ACCUMULATE || access == GET_ACCUMULATE) {
        for (size_t i = 0; i < work->words; i++) {
            require(memory[i] == repeats * (theirs + i), "wrong sum");
            require(access == ACCUMULATE || work->in[i] == (repeats - 1) * work->out[i],
                    "wrong data");
        }
    } else if (access == PUT_STRIDED) {
        for (size_t i = 0; i < work->words; i++)
            require(memory[2 * i] == theirs + i && memory[2 * i + 1] == 0, "wrong data");
    } else {
        verify(memory, work->words, theirs);
    }
}

static double accessed(const struct work *work, int repeats) {
    fill(work->out, work->words, repeats + rank);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    if (only_reads(work)) fill(memory, work->words, repeats + rank);
    else memset(memory, 0, exposed_bytes(work));
    MPI_Win_unlock(rank, window);
    MPI_Barrier(WORLD);

    if (work->form == FENCE) MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    if (work->form == FLUSH) MPI_Win_lock_all(0, window);
    double start = started();
    for (int i = 0; i < repeats; i++) epoch(work, i);
    double seconds = each(start, repeats);
    if (work->form == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (work->form == FLUSH) MPI_Win_unlock_all(window);

    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    check(work, repeats);
    MPI_Win_unlock(rank, window);
    return seconds;
}

static void add_access(enum access access, enum sync sync, enum kind kind, const char *sizes) {
    static const char *const KINDS[] = {"created", "allocated", "shared", "dynamic"};
    static const char *const SYNCS[] = {"fence", "pscw", "lock", "flush"};
    static const char *const ACCESSES[] = {
        "put",  "get",  "accumulate",     "put_words",    "put_strided",
        "rput", "rget", "get_accumulate", "fetch_and_op", "compare_and_swap"};
    ADD(named("%s_%s_%s", ACCESSES[access], SYNCS[sync], KINDS[kind]), accessed, sizes, access,
        sync, kind, .floor = access <= GET && sync == FLUSH ? "copy" : NULL,
        .needs_shared_memory = kind == SHARED);
}

static void add_kernels(void) {
    for (int kind = CREATED; kind <= DYNAMIC; kind++) {
        bool is_common = kind <= ALLOCATED;
        for (int sync = FENCE; sync <= FLUSH; sync++) {
            add_access(PUT, sync, kind, is_common ? "sl" : "s");
            add_access(GET, sync, kind, is_common && sync == FLUSH ? "sx" : "s");
        }
        add_access(FETCH_AND_OP, FLUSH, kind, "w");
        if (!is_common) continue;
        add_access(ACCUMULATE, FENCE, kind, "sl");
        add_access(ACCUMULATE, LOCK, kind, "m");
        add_access(PUT_WORDS, FENCE, kind, "s");
        add_access(PUT_STRIDED, FENCE, kind, "m");
        for (int access = RPUT; access <= GET_ACCUMULATE; access++)
            add_access(access, FLUSH, kind, "s");
        add_access(COMPARE_AND_SWAP, FLUSH, kind, "w");
    }
}

const struct family WINDOW = {"window", add_kernels, open_row, close_row, .takes_pairs = true};
