// Streams and events. Work runs as late as it may: when something waits for it, has polled for it
// a few times, or has left it alone for long.
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "driver.h"

enum { POLLS = 3, NAP_MICROSECONDS = 50, TICK_MICROSECONDS = 2000 };
static const double LATEST_SECONDS = 0.05;

struct stream {
    struct origin origin;
    bool is_blocking, is_capturing;
    uint64_t submitted, finished;
    struct work *first, *last;
    int polls;
    struct stream *next_busy;
};

struct event {
    struct origin origin;
    struct point point;
    int polls;
};

struct host_function {
    struct work work;
    CUhostFn function;
    void *argument;
    enum { QUEUED, STARTED, RETURNED } state;
};

// The streams that have work.
static struct stream *busy;
static struct host_function *running;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER, has_function = PTHREAD_COND_INITIALIZER;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void nap(int microseconds) {
    pthread_mutex_unlock(&lock);
    usleep(microseconds);
    pthread_mutex_lock(&lock);
}

static struct point end_of(struct stream *stream) {
    return (struct point){stream, stream->submitted};
}

static bool is_reached(struct point point) {
    return !point.stream || point.stream->finished >= point.count;
}

// Runs the work before a point, and nothing that it does not depend on.
static bool advance(struct point point) {
    struct stream *stream = point.stream;
    while (!is_reached(point)) {
        struct work *work = stream->first;
        if (!advance(work->after) || (work->run && !work->run(work))) return false;
        stream->first = work->next;
        stream->finished++;
        free(work);
        if (stream->first) continue;
        struct stream **link = &busy;
        while (*link != stream) link = &(*link)->next_busy;
        *link = stream->next_busy;
    }
    return true;
}

static void advance_the_overdue(void) {
    double due = now() - LATEST_SECONDS;
    for (struct stream *stream = busy; stream;) {
        struct point next = {stream, stream->finished + 1};
        stream = stream->first->submitted < due && advance(next) ? busy : stream->next_busy;
    }
}

static void *be_the_device(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!busy) pthread_cond_wait(&has_work, &lock);
        nap(TICK_MICROSECONDS);
        advance_the_overdue();
    }
    return unused;
}

// The real driver also runs all streams' host functions on one thread.
static void *call_host_functions(void *unused) {
    is_in_host_function = true;
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!running) pthread_cond_wait(&has_function, &lock);
        pthread_mutex_unlock(&lock);
        running->function(running->argument);
        pthread_mutex_lock(&lock);
        running->state = RETURNED;
        running = NULL;
    }
    return unused;
}

static void start_once(bool *is_started, void *(*body)(void *)) {
    if (*is_started) return;
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, body, NULL) != 0) violation("cannot start a thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *is_started = true;
}

static void append(struct stream *stream, struct work *work) {
    static bool is_started;
    start_once(&is_started, be_the_device);
    work->submitted = now();
    if (stream->first) {
        stream->last->next = work;
    } else {
        stream->first = work;
        stream->next_busy = busy;
        busy = stream;
        pthread_cond_signal(&has_work);
    }
    stream->last = work;
    stream->submitted++;
    stream->polls = 0;
}

static void follow(struct stream *stream, struct point point) {
    if (is_reached(point)) return;
    struct work *work = zeroed(sizeof *work);
    work->after = point;
    append(stream, work);
}

// The legacy stream and the blocking streams of its context wait for each other.
static struct point join(struct stream *stream) {
    struct context *context = stream->origin.context;
    if (stream->is_blocking) follow(stream, end_of(context->legacy));
    if (stream == context->legacy) {
        for (struct stream *other = busy; other; other = other->next_busy)
            if (other->is_blocking && other->origin.context == context)
                follow(stream, end_of(other));
    }
    return end_of(stream);
}

struct point submit(struct stream *stream, struct work *work) {
    join(stream);
    append(stream, work);
    return end_of(stream);
}

void wait_for(struct point point) {
    while (!advance(point)) nap(NAP_MICROSECONDS);
}

void wait_for_stream(struct stream *stream) {
    wait_for(stream->is_blocking ? end_of(stream) : join(stream));
}

void wait_for_context(const struct context *context) {
    for (struct stream *stream = busy; stream;) {
        bool is_its_own = stream->origin.context == context;
        if (is_its_own) wait_for(end_of(stream));
        stream = is_its_own ? busy : stream->next_busy;
    }
}

static CUresult poll_for(struct point point, int *polls) {
    REQUIRE(is_reached(point) || (++*polls >= POLLS && advance(point)), NOT_READY);
    return CUDA_SUCCESS;
}

static struct stream *new_stream(bool is_blocking, const char *count) {
    struct stream *stream = zeroed(sizeof *stream);
    adopt(&stream->origin, count);
    stream->is_blocking = is_blocking;
    return stream;
}

struct stream *new_legacy_stream(void) { return new_stream(false, NULL); }

// For the calls that take a stream of any context.
static CUresult find_stream(CUstream *stream) {
    static __thread struct stream *own[DEVICES];
    if (*stream > CU_STREAM_PER_THREAD) return check_origin(&(*stream)->origin);
    struct context *context = current_context();
    TRY(check_context(context));
    if (*stream != CU_STREAM_PER_THREAD) {
        *stream = context->legacy;
        return CUDA_SUCCESS;
    }
    struct stream **known = &own[context->device];
    if (!*known || (*known)->origin.context_id != context->id) *known = new_stream(true, NULL);
    *stream = *known;
    return CUDA_SUCCESS;
}

CUresult resolve_stream(CUstream *stream) {
    TRY(find_stream(stream));
    REQUIRE((*stream)->origin.context == current_context(), INVALID_HANDLE);
    return CUDA_SUCCESS;
}

static CUresult create_stream(CUstream *stream, unsigned flags) {
    REQUIRE(flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    *stream = new_stream(!flags, "live streams");
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER_CONTEXT();
    return create_stream(stream, flags);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    ENTER_CONTEXT();
    (void)priority;
    return create_stream(stream, flags);
}

// Its work still runs.
CUresult cuStreamDestroy_v2(CUstream stream) {
    ENTER();
    REQUIRE(stream > CU_STREAM_PER_THREAD, INVALID_HANDLE);
    TRY(check_origin(&stream->origin));
    destroy(&stream->origin);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER();
    TRY(find_stream(&stream));
    *context = stream->origin.context;
    return CUDA_SUCCESS;
}

// A capture only marks the stream, and gives no graph.
static CUresult set_capturing(CUstream stream, bool is_capturing) {
    TRY(find_stream(&stream));
    stream->is_capturing = is_capturing;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
    ENTER();
    return mode > 2 ? CUDA_ERROR_INVALID_VALUE : set_capturing(stream, true);
}

CUresult cuStreamEndCapture(CUstream stream, void **graph) {
    ENTER();
    *graph = NULL;
    return set_capturing(stream, false);
}

CUresult cuStreamIsCapturing(CUstream stream, int *status) {
    ENTER();
    TRY(find_stream(&stream));
    *status = stream->is_capturing;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER();
    TRY(find_stream(&stream));
    int polls = stream->polls;
    struct point point = stream->is_blocking ? end_of(stream) : join(stream);
    stream->polls = polls;
    return poll_for(point, &stream->polls);
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER();
    TRY(find_stream(&stream));
    wait_for_stream(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER_CONTEXT();
    TRY(resolve_stream(&stream));
    TRY(check_origin((struct origin *)event));
    REQUIRE(flags == 0, INVALID_VALUE);
    join(stream);
    follow(stream, event->point);
    return CUDA_SUCCESS;
}

static bool run_host_function(struct work *work) {
    static bool is_started;
    struct host_function *call = (struct host_function *)work;
    if (call->state == QUEUED && !running) {
        start_once(&is_started, call_host_functions);
        call->state = STARTED;
        running = call;
        pthread_cond_signal(&has_function);
    }
    return call->state == RETURNED;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    ENTER_CONTEXT();
    TRY(resolve_stream(&stream));
    REQUIRE(function, INVALID_VALUE);
    struct host_function *call = zeroed(sizeof *call);
    *call = (struct host_function){{.run = run_host_function}, function, argument, QUEUED};
    submit(stream, &call->work);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(flags < 8, INVALID_VALUE);
    *event = zeroed(sizeof **event);
    adopt(&(*event)->origin, "live events");
    return CUDA_SUCCESS;
}

#define ENTER_EVENT(event)                                                                         \
    ENTER();                                                                                       \
    TRY(check_origin((struct origin *)(event)))

CUresult cuEventDestroy_v2(CUevent event) {
    ENTER_EVENT(event);
    destroy(&event->origin);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER_EVENT(event);
    TRY(find_stream(&stream));
    REQUIRE(event->origin.context == stream->origin.context, INVALID_HANDLE);
    event->point = join(stream);
    event->polls = 0;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    ENTER_EVENT(event);
    return poll_for(event->point, &event->polls);
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER_EVENT(event);
    wait_for(event->point);
    return CUDA_SUCCESS;
}
