/* Shares a count of images among threads.
 *
 * Threads start and end within one call, so forks and abandoned loops leave none behind. They are
 * Python's own, which exist on every system, and they never touch the interpreter. */

#define MOST_THREADS 16

typedef struct Shared {
    int (*work)(struct Shared *); /* claims images until none is left; 0 if memory ran out */
    const void *job;
    Py_ssize_t count, share, claimed;
    PyThread_type_lock claiming; /* NULL for a single thread */
} Shared;

typedef struct {
    Shared *shared;
    PyThread_type_lock running;
} Helper;

/* A few images at a time, so that a thread which starts late or shares its CPU holds up none. */
static Span claim(Shared *shared)
{
    if (shared->claiming)
        PyThread_acquire_lock(shared->claiming, WAIT_LOCK);
    const Span span = {shared->claimed, MIN(shared->claimed + shared->share, shared->count)};
    shared->claimed = span.stop;
    if (shared->claiming)
        PyThread_release_lock(shared->claiming);
    return span;
}

/* A helper without memory claims nothing, so its failure leaves the work to the others. */
static void help(void *argument)
{
    const Helper *helper = argument;
    helper->shared->work(helper->shared);
    PyThread_release_lock(helper->running);
}

static int start_helper(Helper *helper, Shared *shared)
{
    *helper = (Helper){shared, PyThread_allocate_lock()};
    if (!helper->running)
        return 0;
    PyThread_acquire_lock(helper->running, WAIT_LOCK);
    if (PyThread_start_new_thread(help, helper) != (unsigned long)-1)
        return 1;
    PyThread_free_lock(helper->running);
    return 0;
}

/* Called with the interpreter's lock, which it lets go of. Returns 0 if memory ran out. */
static int work_on_threads(Shared *shared, int threads)
{
    Helper helpers[MOST_THREADS];
    int started = 0, has_worked;
    shared->claiming = threads > 1 ? PyThread_allocate_lock() : NULL;
    while (shared->claiming && started + 1 < MIN(threads, MOST_THREADS) &&
           start_helper(&helpers[started], shared))
        started++;
    Py_BEGIN_ALLOW_THREADS
    has_worked = shared->work(shared);
    for (int n = 0; n < started; n++) {
        PyThread_acquire_lock(helpers[n].running, WAIT_LOCK);
        PyThread_free_lock(helpers[n].running);
    }
    Py_END_ALLOW_THREADS
    if (shared->claiming)
        PyThread_free_lock(shared->claiming);
    return has_worked;
}
