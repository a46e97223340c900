/* Making batches: each image goes through all its steps in the CPU's cache, on several threads. */

#include <Python.h>
#include <stdlib.h>

#include "pixels.h"
#include "tones.h"
#include "resampling.h"
#include "threads.h"

#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)
#define MAY_HAVE_AVX2
#define AVX2 __attribute__((target("avx2,fma")))
#define AVX512 __attribute__((target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")))
#include <immintrin.h>
#else
#define AVX2
#define AVX512
#endif
#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)(address))
#endif

#define MOST_STEPS 64
#define MOST_CHANNELS 64
#define TILE 32 /* pixels, over which the means of interleaved channels are laid out */
#define CLAIM_BYTES (1 << 18)
#define LINE 64 /* bytes in a line of the cache */
#define ROWS_AHEAD 4
#define PAGES_AHEAD 16

typedef struct {
    int kind, mode;
    Size size; /* of its result */
    Py_buffer draws, fill; /* with a value for each channel of its result */
    Py_buffer on, table;   /* either may be empty */
    Py_ssize_t draws_each, entries;
} Step;

/* Image `n` is read from `rows[n]` and written to `targets[n]`. */
typedef struct {
    const uint8_t **rows;
    char **targets;
    Py_ssize_t count, step_count, given_channels, most_channels, channels; /* the last as written */
    Size size, largest;
    int reads_planes, writes_planes, writes_floats, is_only_scaled, keeps_value_count, vector_bits;
    Step steps[MOST_STEPS];
    float means[TILE * MOST_CHANNELS], stds[TILE * MOST_CHANNELS];
} Job;

/* One thread's scratch memory. */
typedef struct {
    const Job *job;
    char *memory;
    uint8_t *first, *second, *framed, *pairs;
    uint32_t *squares;
    int32_t *xs, *ys, *places;
} Worker;

/* Fetching a row into the cache a few rows early hides the gather. Before that, the ends of many
 * rows are touched at once, so that the CPU looks their pages up side by side. */
INLINE const uint8_t *row_to_prefetch(const Job *job, Py_ssize_t n, ptrdiff_t nbytes)
{
    if (n % PAGES_AHEAD == 0)
        for (Py_ssize_t later = n + PAGES_AHEAD; later < n + 2 * PAGES_AHEAD && later < job->count; later++)
            PREFETCH(job->rows[later]), PREFETCH(job->rows[later] + (nbytes - 1));
    const uint8_t *row = job->rows[n + ROWS_AHEAD < job->count ? n + ROWS_AHEAD : n];
    PREFETCH(row + (nbytes - 1));
    return row;
}

/* With the usual count as a constant, the compiler can turn these into vector shuffles. */
INLINE void relay(const uint8_t *in, uint8_t *out, ptrdiff_t area, ptrdiff_t channels, int planes)
{
    if (planes && channels == 3)
        to_planes(in, out, area, 3);
    else if (planes)
        to_planes(in, out, area, channels);
    else if (channels == 3)
        from_planes(in, out, area, 3);
    else
        from_planes(in, out, area, channels);
}

INLINE void warp(const Worker *worker, int mode, const uint8_t *in, Size size, uint8_t fill, uint8_t *out)
{
    if (mode == PILLOW_BICUBIC)
        bicubic(in, worker->xs, worker->ys, out, size);
    else
        frame(in, size, mode == MASKED ? 0 : fill, worker->framed);
    if (mode == PILLOW_BILINEAR)
        extend_edges(worker->framed, size);
    if (mode == NEAREST)
        nearest(worker->framed, worker->xs, worker->ys, worker->places, out, size);
    else if (mode != PILLOW_BICUBIC)
        bilinear(worker->framed, worker->xs, worker->ys, worker->pairs, worker->squares, out, size);
    if (mode > BILINEAR)
        fade(worker->xs, worker->ys, out, size, fill, mode != MASKED);
}

INLINE const Tap *entry(const Step *step, int64_t number)
{
    const ptrdiff_t taps = MAX(step->size.height, step->size.width) * step->mode;
    return (const Tap *)step->table.buf + clamp(number, 0, step->entries - 1) * taps;
}

INLINE void apply(const Worker *worker, const Step *step, const int64_t *draw, const uint8_t *in,
                  Size from, ptrdiff_t channels, uint8_t *out)
{
    const ptrdiff_t area = from.height * from.width, new_area = step->size.height * step->size.width;
    const uint8_t *fill = step->fill.buf;
    const int64_t *shifts = step->kind == WARP && step->draws_each > 6 ? draw + 6 : NULL;
    if ((step->kind == ERASE || step->kind == TONE) && in != out)
        memcpy(out, in, (size_t)(channels * area));
    switch (step->kind) {
    case WINDOW:
        for (ptrdiff_t c = 0; c < channels; c++)
            window(in + c * area, from, out + c * new_area, step->size, draw, step->mode, fill[c]);
        break;
    case WARP:
        coordinates(worker->xs, worker->places, from, from.width, draw, shifts);
        coordinates(worker->ys, worker->places, from, from.height, draw + 3, shifts ? shifts + area : 0);
        for (ptrdiff_t c = 0; c < channels; c++)
            warp(worker, step->mode, in + c * area, from, fill[c], out + c * area);
        break;
    case ERASE:
        for (ptrdiff_t c = 0; c < channels; c++)
            erase(out + c * area, from, draw, fill[c], step->draws_each > 4 ? draw + 4 + c * area : NULL);
        break;
    case TONE:
        for (Py_ssize_t n = 0; n < step->draws_each; n += 2)
            tone(out, worker->framed, from, channels, draw[n], draw[n + 1], step->mode);
        break;
    case RESAMPLE:
        resample_across(in, from, channels, worker->framed, step->size.width, draw[1], entry(step, draw[3]),
                        step->mode, worker->framed, worker->pairs, worker->squares);
        resample_down(worker->framed, (Size){from.height, step->size.width}, channels, out,
                      step->size.height, draw[0], entry(step, draw[2]), step->mode, worker->squares);
        break;
    default:
        spread_grey(in, channels, out, step->fill.len, area, step->mode);
    }
}

#ifdef MAY_HAVE_AVX2
/* `scale` on one line. Compilers widen bytes in two steps, and a third more time, where one does. */
AVX2 static inline void scale_line_avx2(const uint8_t *in, float *out)
{
    for (int i = 0; i < LINE; i += 8) {
        const __m128i bytes = _mm_loadl_epi64((const __m128i *)(const void *)(in + i));
        _mm256_storeu_ps(out + i, OVER_255(_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes))));
    }
}
#else
#define scale_line_avx2(in, out) scale(in, out, LINE)
#endif

/* Converting takes about as long as fetching, so a line of `later` is asked for with each line that
 * is converted. Asked for all at once, they would stall the CPU. */
INLINE void convert_plane(const Job *job, ptrdiff_t channel, const uint8_t *in, float *out,
                          ptrdiff_t area, const uint8_t *later)
{
    const float *mean = job->means + channel, *std = job->stds + channel;
    const int is_only_scaled = job->is_only_scaled, uses_avx2 = job->vector_bits >= 256;
    ptrdiff_t i = 0;
    for (; i + LINE <= area; i += LINE) {
        PREFETCH(later + i);
        if (!is_only_scaled)
            standardize(in + i, out + i, LINE, mean, std, 0);
        else if (uses_avx2)
            scale_line_avx2(in + i, out + i);
        else
            scale(in + i, out + i, LINE);
    }
    PREFETCH(later + i);
    if (is_only_scaled)
        scale(in + i, out + i, area - i);
    else
        standardize(in + i, out + i, area - i, mean, std, 0);
}

INLINE void write_floats(const Job *job, const uint8_t *image, float *out, ptrdiff_t area,
                         const uint8_t *later)
{
    const ptrdiff_t values = area * job->channels, tile = TILE * job->channels;
    if (job->is_only_scaled || job->writes_planes || job->channels == 1)
        for (ptrdiff_t c = 0, at = 0; c < job->channels; c++, at += area)
            convert_plane(job, c, image + at, out + at, area, later + at);
    else
        for (ptrdiff_t i = 0; i < values; i += tile) {
            for (ptrdiff_t line = i; line < i + tile && line < values; line += LINE)
                PREFETCH(later + line);
            standardize(image + i, out + i, clamp(values - i, 0, tile), job->means, job->stds, 1);
        }
}

INLINE void make_image(const Worker *worker, Py_ssize_t n)
{
    const Job *job = worker->job;
    ptrdiff_t channels = job->given_channels;
    const uint8_t *image = job->rows[n];
    Size size = job->size;
    int has_planes = job->reads_planes || channels == 1;
    const ptrdiff_t nbytes = channels * size.height * size.width;
    const uint8_t *later = row_to_prefetch(job, n, nbytes);
    const int fetches_while_writing = job->writes_floats && job->keeps_value_count;
    for (ptrdiff_t offset = 0; !fetches_while_writing && offset < nbytes && offset < 4096; offset += LINE)
        PREFETCH(later + offset);
    if (job->step_count && !has_planes && channels > 1) {
        relay(image, worker->first, size.height * size.width, channels, has_planes = 1);
        image = worker->first;
    }
    for (const Step *step = job->steps; step < job->steps + job->step_count; step++) {
        const int64_t *draw = (const int64_t *)step->draws.buf + n * step->draws_each;
        const int works_in_place = step->kind == ERASE || step->kind == TONE;
        uint8_t *out = (image == worker->first) == works_in_place ? worker->first : worker->second;
        if ((step->on.len && !((const uint8_t *)step->on.buf)[n]) ||
            (step->kind == WINDOW && is_whole_window(size, step->size, draw)))
            continue;
        apply(worker, step, draw, image, size, channels, out);
        image = out, size = step->size, channels = step->fill.len;
    }
    const ptrdiff_t area = size.height * size.width;
    if (has_planes != job->writes_planes && channels > 1) {
        uint8_t *out = image == worker->first ? worker->second : worker->first;
        relay(image, out, area, channels, job->writes_planes);
        image = out;
    }
    if (job->writes_floats)
        write_floats(job, image, (float *)(void *)job->targets[n], area, fetches_while_writing ? later : image);
    else
        memcpy(job->targets[n], image, (size_t)(area * channels));
}

INLINE void make_images(const Worker *worker, Span span)
{
    for (Py_ssize_t n = span.first; n < span.stop; n++)
        make_image(worker, n);
}

#ifdef MAY_HAVE_AVX2
static int widest_vectors(void)
{
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return 512;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? 256 : 128;
}
#else
static int widest_vectors(void) { return 128; }
#endif

AVX2 static void with_avx2(const Worker *worker, Span span) { make_images(worker, span); }
AVX512 static void with_avx512(const Worker *worker, Span span) { make_images(worker, span); }

static size_t in_whole_lines(size_t nbytes) { return (nbytes + LINE - 1) / LINE * LINE; }

static void *take_memory(char **next, size_t nbytes)
{
    char *taken = *next;
    *next += nbytes;
    return taken;
}

/* Each array starts on a line of the cache, or every widest vector would touch two. */
static int allocate_worker(Worker *worker, const Job *job)
{
    const Size most = job->largest;
    const int needs_planes = job->step_count || job->channels > 1;
    size_t planes = needs_planes ? (size_t)(most.height * most.width) * job->most_channels : 1;
    size_t framed = 1;
    for (Py_ssize_t n = 0; n < job->step_count; n++)
        if (job->steps[n].kind != WINDOW)
            framed = (size_t)(most.height + 4) * (size_t)(most.width + 3) * job->most_channels;
    planes = in_whole_lines(planes), framed = in_whole_lines(framed);
    *worker = (Worker){.job = job, .memory = malloc(LINE + 2 * planes + (1 + 2 + 4 * 4) * framed)};
    if (!worker->memory)
        return 0;
    char *next = worker->memory + (LINE - (uintptr_t)worker->memory % LINE);
    worker->first = take_memory(&next, planes), worker->second = take_memory(&next, planes);
    worker->framed = take_memory(&next, framed), worker->pairs = take_memory(&next, 2 * framed);
    worker->squares = take_memory(&next, 4 * framed), worker->places = take_memory(&next, 4 * framed);
    worker->xs = take_memory(&next, 4 * framed), worker->ys = take_memory(&next, 4 * framed);
    return 1;
}

static int work(Shared *shared, int thread)
{
    const Job *job = shared->job;
    Worker worker;
    const int has_memory = allocate_worker(&worker, job);
    for (Span span; has_memory && (span = claim(shared, thread), span.first < span.stop);)
        if (job->vector_bits == 512)
            with_avx512(&worker, span);
        else if (job->vector_bits == 256)
            with_avx2(&worker, span);
        else
            make_images(&worker, span);
    free(worker.memory);
    return has_memory;
}

/* Returns 0 if memory ran out. */
static int make_batches(const Job *job, int threads)
{
    const Py_ssize_t nbytes = job->channels * job->size.height * job->size.width;
    const Py_ssize_t share = 1 + CLAIM_BYTES / nbytes / (1 + job->step_count);
    Shared shared = {.work = work, .job = job, .count = job->count, .share = share};
    return work_on_threads(&shared, threads);
}
