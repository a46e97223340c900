/* Shares a count of images among threads.
 *
 * Threads start and end within one call, so forks and abandoned loops leave none behind. They are
 * Python's own, which exist on every system, and they never touch the interpreter. */

#define MOST_THREADS 16
#define TRIES_BEFORE_SLEEP 4000

typedef struct Shared {
    int (*work)(struct Shared *, int thread); /* claims images until none is left; 0 if memory ran out */
    const void *job;
    Py_ssize_t count, share;
    int threads;
    Span unclaimed[MOST_THREADS];
    PyThread_type_lock claiming; /* NULL for a single thread */
} Shared;

typedef struct {
    Shared *shared;
    int thread;
    PyThread_type_lock running;
} Helper;

/* Our waits are mostly shorter than it takes to wake a thread that sleeps. */
static void acquire(PyThread_type_lock lock)
{
    for (int n = 0; n < TRIES_BEFORE_SLEEP; n++)
        if (PyThread_acquire_lock(lock, NOWAIT_LOCK))
            return;
    PyThread_acquire_lock(lock, WAIT_LOCK);
}

/* A thread starts on a part of its own, which is likely to be memory that its core wrote last time.
 * Then it takes from the others' ends, so that one which starts late or shares its CPU holds up none. */
static Span next_share(Shared *shared, int thread)
{
    Span *own = &shared->unclaimed[thread], *longest = own;
    if (own->first < own->stop) {
        const Span span = {own->first, MIN(own->first + shared->share, own->stop)};
        own->first = span.stop;
        return span;
    }
    for (Span *other = shared->unclaimed; other < shared->unclaimed + shared->threads; other++)
        if (other->stop - other->first > longest->stop - longest->first)
            longest = other;
    const Span span = {MAX(longest->first, longest->stop - shared->share), longest->stop};
    longest->stop = span.first;
    return span;
}

static Span claim(Shared *shared, int thread)
{
    if (shared->claiming)
        acquire(shared->claiming);
    const Span span = next_share(shared, thread);
    if (shared->claiming)
        PyThread_release_lock(shared->claiming);
    return span;
}

static void divide(Shared *shared, int threads)
{
    const Py_ssize_t each = (shared->count + threads - 1) / threads;
    shared->threads = threads;
    for (int n = 0; n < threads; n++)
        shared->unclaimed[n] = (Span){MIN(n * each, shared->count), MIN((n + 1) * each, shared->count)};
}

/* A helper without memory claims nothing, so its failure leaves the work to the others. */
static void help(void *argument)
{
    const Helper *helper = argument;
    helper->shared->work(helper->shared, helper->thread);
    PyThread_release_lock(helper->running);
}

static int start_helper(Helper *helper, Shared *shared, int thread)
{
    *helper = (Helper){shared, thread, PyThread_allocate_lock()};
    if (!helper->running)
        return 0;
    PyThread_acquire_lock(helper->running, WAIT_LOCK);
    if (PyThread_start_new_thread(help, helper) != (unsigned long)-1)
        return 1;
    PyThread_free_lock(helper->running);
    return 0;
}

/* Keeps the interpreter's lock. Returns 0 if memory ran out. */
static int work_alone(Shared *shared)
{
    divide(shared, 1);
    return shared->work(shared, 0);
}

/* Called with the interpreter's lock, which it lets go of. Returns 0 if memory ran out. */
static int work_on_threads(Shared *shared, int threads)
{
    Helper helpers[MOST_THREADS];
    int started = 0, has_worked;
    shared->claiming = threads > 1 ? PyThread_allocate_lock() : NULL;
    divide(shared, shared->claiming ? MIN(threads, MOST_THREADS) : 1);
    while (started + 1 < shared->threads && start_helper(&helpers[started], shared, started + 1))
        started++;
    Py_BEGIN_ALLOW_THREADS
    has_worked = shared->work(shared, 0);
    for (int n = 0; n < started; n++) {
        acquire(helpers[n].running);
        PyThread_free_lock(helpers[n].running);
    }
    Py_END_ALLOW_THREADS
    if (shared->claiming)
        PyThread_free_lock(shared->claiming);
    return has_worked;
}
