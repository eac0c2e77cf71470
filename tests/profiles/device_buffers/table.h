// Every call with a buffer. It is included once for each width of COUNT, with its SUFFIX.
// clang-format off

// These let SUFFIX expand before it is pasted.
#define JOIN(name, suffix) name##suffix
#define WIDE(name, suffix) JOIN(name, suffix)
#define AS(form, name, ...) APPLY(form, WIDE(name, SUFFIX), __VA_ARGS__)
#define APPLY(form, ...) form(__VA_ARGS__)

#define DATA(pointer, name) pointer name, COUNT name##_count, MPI_Datatype name##_type
#define PASS(name) name, name##_count, name##_type
#define MOVE(name, use) name = move(c, name, use, name##_count, name##_type)
#define IN(name) DATA(const void *, name)
#define OUT(name) DATA(void *, name)

// The blocking form also gives a status.
#define WITH_STATUS(name, nonblocking, parameters, arguments, moves) \
    AS(BLOCKING, name, (UNWRAP parameters, MPI_Status *status), (UNWRAP arguments, status), moves) \
    AS(NONBLOCKING, nonblocking, parameters, arguments, moves)

// Point to point

#define SEND(form, name) \
    AS(form, name, (IN(s), int peer, int tag, MPI_Comm comm), (PASS(s), peer, tag, comm), \
       MOVE(s, SENT))
#define SEND_MODE(name, nonblocking) \
    SEND(BLOCKING, name) SEND(NONBLOCKING, nonblocking) SEND(PERSISTENT, name##_init)
SEND_MODE(Send, Isend)
SEND_MODE(Ssend, Issend)
SEND_MODE(Bsend, Ibsend)
SEND_MODE(Rsend, Irsend)
WITH_STATUS(Recv, Irecv, (OUT(r), int peer, int tag, MPI_Comm comm), (PASS(r), peer, tag, comm),
            MOVE(r, RECEIVED))
AS(PERSISTENT, Recv_init, (OUT(r), int peer, int tag, MPI_Comm comm), (PASS(r), peer, tag, comm),
   MOVE(r, RECEIVED))
WITH_STATUS(Mrecv, Imrecv, (OUT(r), MPI_Message *message), (PASS(r), message), MOVE(r, RECEIVED))
WITH_STATUS(Sendrecv, Isendrecv,
            (IN(s), int to, int s_tag, OUT(r), int from, int r_tag, MPI_Comm comm),
            (PASS(s), to, s_tag, PASS(r), from, r_tag, comm), MOVE(s, SENT); MOVE(r, RECEIVED))
WITH_STATUS(Sendrecv_replace, Isendrecv_replace,
            (OUT(r), int to, int s_tag, int from, int r_tag, MPI_Comm comm),
            (PASS(r), to, s_tag, from, r_tag, comm), MOVE(r, RECEIVED))

// Collectives. `among` gives `shape`.

#define COLLECTIVE(name, nonblocking, among, parameters, arguments, moves) \
    AS(BLOCKING, name, (UNWRAP parameters, MPI_Comm comm), (UNWRAP arguments, comm), \
       SHAPED(among, moves)) \
    AS(NONBLOCKING, nonblocking, (UNWRAP parameters, MPI_Comm comm), (UNWRAP arguments, comm), \
       SHAPED(among, moves)) \
    AS(PERSISTENT, name##_init, (UNWRAP parameters, MPI_Comm comm, MPI_Info info), \
       (UNWRAP arguments, comm, info), SHAPED(among, moves))
#define UNLESS_ALIASED(moves) \
    const void *given_s = s; void *given_r = r; \
    if (s != r) { moves; } \
    if (undo_if_aliased(c)) { s = given_s; r = given_r; }
#define SHAPED(among, moves) \
    struct shape shape = among(comm); UNLESS_ALIASED(if (shape.size) { moves; })

#define VARYING(pointer, name) \
    pointer name, const COUNT name##_counts[], const DISPLACEMENT name##_at[], \
    MPI_Datatype name##_type
#define TYPED(pointer, name, displacement) \
    pointer name, const COUNT name##_counts[], const displacement name##_at[], \
    const MPI_Datatype name##_types[]
#define PASS_VARYING(name) name, name##_counts, name##_at, name##_type
#define PASS_TYPED(name) name, name##_counts, name##_at, name##_types
#define MOVE_EVEN(name, use, blocks) \
    name = move(c, name, use, (MPI_Count)name##_count * (blocks), name##_type)
#define MOVE_BLOCKS(name, use, blocks, type, types) \
    name = move_blocks(c, name, use, blocks, NUMBERS(name##_counts), NUMBERS(name##_at), type, types)
#define MOVE_VARYING(name, use, blocks) MOVE_BLOCKS(name, use, blocks, name##_type, NULL)
#define MOVE_TYPED(name, use, blocks) \
    MOVE_BLOCKS(name, use, blocks, MPI_DATATYPE_NULL, name##_types)
#define AT_ROOT if (is_root(shape, root))
#define AT_MEMBER if (is_member(shape, root))

#define BCAST(form, name, more, pass) \
    AS(form, name, (OUT(r), int root, MPI_Comm comm UNWRAP more), (PASS(r), root, comm UNWRAP pass), \
       struct shape shape = among_all(comm); \
       AT_ROOT MOVE(r, SENT); else AT_MEMBER MOVE(r, RECEIVED))
BCAST(BLOCKING, Bcast, (), ())
BCAST(NONBLOCKING, Ibcast, (), ())
BCAST(PERSISTENT, Bcast_init, (, MPI_Info info), (, info))

COLLECTIVE(Gather, Igather, among_all, (IN(s), OUT(r), int root), (PASS(s), PASS(r), root),
           AT_MEMBER MOVE(s, SENT); AT_ROOT MOVE_EVEN(r, RECEIVED, shape.received))
COLLECTIVE(Gatherv, Igatherv, among_all, (IN(s), VARYING(void *, r), int root),
           (PASS(s), PASS_VARYING(r), root),
           AT_MEMBER MOVE(s, SENT); AT_ROOT MOVE_VARYING(r, RECEIVED, shape.received))
COLLECTIVE(Scatter, Iscatter, among_all, (IN(s), OUT(r), int root), (PASS(s), PASS(r), root),
           AT_ROOT MOVE_EVEN(s, SENT, shape.sent); AT_MEMBER MOVE(r, RECEIVED))
COLLECTIVE(Scatterv, Iscatterv, among_all, (VARYING(const void *, s), OUT(r), int root),
           (PASS_VARYING(s), PASS(r), root),
           AT_ROOT MOVE_VARYING(s, SENT, shape.sent); AT_MEMBER MOVE(r, RECEIVED))

#define EXCHANGES(gather, igather, toall, itoall, among, displacement) \
    COLLECTIVE(gather, igather, among, (IN(s), OUT(r)), (PASS(s), PASS(r)), \
               MOVE(s, SENT); MOVE_EVEN(r, RECEIVED, shape.received)) \
    COLLECTIVE(gather##v, igather##v, among, (IN(s), VARYING(void *, r)), \
               (PASS(s), PASS_VARYING(r)), \
               MOVE(s, SENT); MOVE_VARYING(r, RECEIVED, shape.received)) \
    COLLECTIVE(toall, itoall, among, (IN(s), OUT(r)), (PASS(s), PASS(r)), \
               MOVE_EVEN(s, SENT, shape.sent); MOVE_EVEN(r, RECEIVED, shape.received)) \
    COLLECTIVE(toall##v, itoall##v, among, (VARYING(const void *, s), VARYING(void *, r)), \
               (PASS_VARYING(s), PASS_VARYING(r)), \
               MOVE_VARYING(s, SENT, shape.sent); MOVE_VARYING(r, RECEIVED, shape.received)) \
    COLLECTIVE(toall##w, itoall##w, among, \
               (TYPED(const void *, s, displacement), TYPED(void *, r, displacement)), \
               (PASS_TYPED(s), PASS_TYPED(r)), \
               MOVE_TYPED(s, SENT, shape.sent); MOVE_TYPED(r, RECEIVED, shape.received))
EXCHANGES(Allgather, Iallgather, Alltoall, Ialltoall, among_all, DISPLACEMENT)
EXCHANGES(Neighbor_allgather, Ineighbor_allgather, Neighbor_alltoall, Ineighbor_alltoall,
          among_neighbors, MPI_Aint)

#define OPERANDS(counts) const void *s, void *r, counts, MPI_Datatype type, MPI_Op op
// In place, the receive buffer holds all that would be sent.
#define MOVE_OPERANDS(all, own) \
    r = move(c, r, RECEIVED, s == MPI_IN_PLACE ? (all) : (own), type); s = move(c, s, SENT, all, type)
COLLECTIVE(Reduce, Ireduce, among_all, (OPERANDS(COUNT n), int root), (s, r, n, type, op, root),
           AT_MEMBER s = move(c, s, SENT, n, type); AT_ROOT r = move(c, r, RECEIVED, n, type))
COLLECTIVE(Allreduce, Iallreduce, among_all, (OPERANDS(COUNT n)), (s, r, n, type, op),
           MOVE_OPERANDS(n, n))
COLLECTIVE(Scan, Iscan, among_all, (OPERANDS(COUNT n)), (s, r, n, type, op), MOVE_OPERANDS(n, n))
COLLECTIVE(Exscan, Iexscan, among_all, (OPERANDS(COUNT n)), (s, r, n, type, op),
           MOVE_OPERANDS(n, shape.rank ? n : 0))
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, among_all, (OPERANDS(COUNT n)),
           (s, r, n, type, op), MOVE_OPERANDS((MPI_Count)n * shape.size, n))
COLLECTIVE(Reduce_scatter, Ireduce_scatter, among_all, (OPERANDS(const COUNT n[])),
           (s, r, n, type, op), MOVE_OPERANDS(total(NUMBERS(n), shape.size), n ? n[shape.rank] : -1))
AS(BLOCKING, Reduce_local, (OPERANDS(COUNT n)), (s, r, n, type, op),
   UNLESS_ALIASED(MOVE_OPERANDS(n, n)))

// Packing

#define MOVE_PACKED(use) packed = move(c, packed, use, bytes, MPI_BYTE)
AS(BLOCKING, Pack, (IN(s), void *packed, COUNT bytes, COUNT *at, MPI_Comm comm),
   (PASS(s), packed, bytes, at, comm), MOVE(s, SENT); MOVE_PACKED(RECEIVED))
AS(BLOCKING, Unpack, (const void *packed, COUNT bytes, COUNT *at, OUT(r), MPI_Comm comm),
   (packed, bytes, at, PASS(r), comm), MOVE_PACKED(SENT); MOVE(r, RECEIVED))
AS(BLOCKING, Pack_external, (const char *as, IN(s), void *packed, EXTENT bytes, EXTENT *at),
   (as, PASS(s), packed, bytes, at), MOVE(s, SENT); MOVE_PACKED(RECEIVED))
AS(BLOCKING, Unpack_external, (const char *as, const void *packed, EXTENT bytes, EXTENT *at, OUT(r)),
   (as, packed, bytes, at, PASS(r)), MOVE_PACKED(SENT); MOVE(r, RECEIVED))

// One-sided

#define TARGET int target, MPI_Aint at, COUNT target_count, MPI_Datatype target_type
#define PASS_TARGET target, at, target_count, target_type
#define ON_WINDOW c->window = window; c->target = target; c->thread = pthread_self()
#define ONE_SIDED(name, with_request, parameters, arguments, moves) \
    AS(DEFERRED, name, (UNWRAP parameters, MPI_Win window), (UNWRAP arguments, window), \
       ON_WINDOW; moves) \
    AS(NONBLOCKING, with_request, (UNWRAP parameters, MPI_Win window), (UNWRAP arguments, window), \
       ON_WINDOW; moves)
ONE_SIDED(Put, Rput, (IN(s), TARGET), (PASS(s), PASS_TARGET), MOVE(s, SENT))
ONE_SIDED(Get, Rget, (OUT(r), TARGET), (PASS(r), PASS_TARGET), MOVE(r, RECEIVED))
ONE_SIDED(Accumulate, Raccumulate, (IN(s), TARGET, MPI_Op op), (PASS(s), PASS_TARGET, op),
          MOVE(s, SENT))
ONE_SIDED(Get_accumulate, Rget_accumulate, (IN(s), OUT(r), TARGET, MPI_Op op),
          (PASS(s), PASS(r), PASS_TARGET, op), if (op != MPI_NO_OP) MOVE(s, SENT); MOVE(r, RECEIVED))

// Files

#define ACCESS(verb, manner, data, use, offset, pass) \
    WITH_STATUS(File_##verb##manner, File_i##verb##manner, (MPI_File file, UNWRAP offset data(b)), \
                (file, UNWRAP pass PASS(b)), MOVE(b, use))
#define SPLIT(verb, manner, data, use, offset, pass) \
    AS(DEFERRED, File_##verb##manner##_begin, (MPI_File file, UNWRAP offset data(b)), \
       (file, UNWRAP pass PASS(b)), c->file = file; MOVE(b, use))
#define FILE_CALLS(verb, data, use) \
    ACCESS(verb, , data, use, (), ()) \
    ACCESS(verb, _all, data, use, (), ()) \
    ACCESS(verb, _shared, data, use, (), ()) \
    ACCESS(verb, _at, data, use, (MPI_Offset at,), (at,)) \
    ACCESS(verb, _at_all, data, use, (MPI_Offset at,), (at,)) \
    SPLIT(verb, _all, data, use, (), ()) \
    SPLIT(verb, _ordered, data, use, (), ()) \
    SPLIT(verb, _at_all, data, use, (MPI_Offset at,), (at,)) \
    AS(BLOCKING, File_##verb##_ordered, (MPI_File file, data(b), MPI_Status *status), \
       (file, PASS(b), status), MOVE(b, use))
FILE_CALLS(read, OUT, RECEIVED)
FILE_CALLS(write, IN, SENT)

#undef SUFFIX
#undef COUNT
#undef DISPLACEMENT
#undef EXTENT
