/* The border between Python and the compiled path. It checks every size and index.
 * Nothing behind it keeps any state. Only `compose` draws random numbers, from PyTorch. */

#define PY_SSIZE_T_CLEAN
#include "batches.h"
#include "lookup.h"
#include "watches.h"

static PyObject *refuse(const char *reason)
{
    PyErr_SetString(PyExc_ValueError, reason);
    return NULL;
}

#include "compose/calls.h"

#define SOURCES "mnist_store sources"

/* Arrays end to end. Part `n` has the rows from `starts[n]` to `starts[n + 1]`. */
typedef struct {
    Py_ssize_t count, row_bytes;
    Py_buffer *parts;
    int64_t *starts;
} Sources;

static int is_aligned(const Py_buffer *buffer, size_t size)
{
    return !buffer->len || ((uintptr_t)buffer->buf % size == 0 && (size_t)buffer->len % size == 0);
}

#include "stamps.h"

/* sources(arrays, row_bytes) */

static void free_sources(PyObject *capsule)
{
    Sources *sources = PyCapsule_GetPointer(capsule, SOURCES);
    for (Py_ssize_t n = 0; n < sources->count; n++)
        PyBuffer_Release(&sources->parts[n]);
    free(sources->parts), free(sources->starts), free(sources);
}

static PyObject *make_sources(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *arrays;
    Py_ssize_t row_bytes;
    if (!PyArg_ParseTuple(arguments, "O!n", &PyTuple_Type, &arrays, &row_bytes))
        return NULL;
    if (row_bytes < 1)
        return refuse("rows must have a size");
    const Py_ssize_t count = PyTuple_Size(arrays);
    Sources *sources = calloc(1, sizeof *sources);
    PyObject *capsule = sources ? PyCapsule_New(sources, SOURCES, free_sources) : PyErr_NoMemory();
    if (!capsule) {
        free(sources);
        return NULL;
    }
    sources->row_bytes = row_bytes;
    sources->parts = calloc((size_t)count + 1, sizeof *sources->parts);
    sources->starts = calloc((size_t)count + 1, sizeof *sources->starts);
    if (!sources->parts || !sources->starts)
        PyErr_NoMemory();
    for (Py_ssize_t n = 0; n < count && !PyErr_Occurred(); n++) {
        if (PyObject_GetBuffer(PyTuple_GetItem(arrays, n), &sources->parts[n], PyBUF_SIMPLE))
            break;
        sources->count++;
        sources->starts[n + 1] = sources->starts[n] + sources->parts[n].len / row_bytes;
        if (sources->parts[n].len % row_bytes)
            refuse("an array does not divide into rows");
    }
    if (PyErr_Occurred())
        Py_CLEAR(capsule);
    return capsule;
}

/* run(sources, rows, batches, (height, width, channels), (reads_planes, writes_planes), steps,
 *     mean, std, threads, most_vector_bits): fills the batches, in turn. No mean gives bytes. */

static int find_rows(Job *job, const Sources *sources, const int64_t *rows)
{
    for (Py_ssize_t n = 0; n < job->count; n++) {
        const int64_t row = rows[n];
        if (row < 0 || row >= sources->starts[sources->count]) {
            PyErr_SetString(PyExc_IndexError, "a row is out of range");
            return 0;
        }
        Py_ssize_t part = 0;
        for (Py_ssize_t left = sources->count; left > 1; left -= left / 2)
            part += sources->starts[part + left / 2] <= row ? left / 2 : 0;
        job->rows[n] = (const uint8_t *)sources->parts[part].buf +
                       (row - sources->starts[part]) * sources->row_bytes;
    }
    return 1;
}

static int is_picture(Size size)
{
    return 0 < size.height && size.height <= MOST_SIDE && 0 < size.width && size.width <= MOST_SIDE;
}

static int step_fits(Step *step, const Job *job, Size from)
{
    if (!is_picture(from) || !is_picture(step->size) || !is_aligned(&step->draws, 8) ||
        step->mode < 0 || step->fill.len < 1 || step->fill.len > MOST_CHANNELS)
        return 0;
    const int keeps_size = step->size.height == from.height && step->size.width == from.width;
    const int keeps_channels = step->fill.len == job->channels;
    if ((!keeps_size && step->kind != WINDOW && step->kind != RESAMPLE) ||
        (!keeps_channels && step->kind != CHANNELS) ||
        (step->on.len && (step->on.len != job->count || !keeps_size || !keeps_channels)))
        return 0;
    const int64_t area = from.height * from.width, each = step->draws.len / 8 / job->count;
    const int64_t taps = (int64_t)MAX(step->size.height, step->size.width) * MAX(step->mode, 1);
    step->draws_each = (Py_ssize_t)each;
    step->entries = (Py_ssize_t)(step->table.len / (int64_t)sizeof(Tap) / taps);
    if (each * 8 * job->count != step->draws.len)
        return 0;
    switch (step->kind) {
    case WINDOW: return step->mode <= SYMMETRIC && each == 4;
    case WARP: return step->mode <= MASKED && (each == 6 || each == 6 + 2 * area);
    case ERASE: return each == 4 || each == 4 + job->channels * area;
    case TONE: return step->mode <= ROUNDED && each % 2 == 0;
    case RESAMPLE: return each == 4 && step->mode && step->entries && is_aligned(&step->table, 4);
    default: return step->kind == CHANNELS;
    }
}

/* Reads the steps, and returns the size of the last one's result. */
static Size read_steps(Job *job, PyObject *steps)
{
    Size size = job->largest = job->size;
    job->given_channels = job->most_channels = job->channels;
    while (job->step_count < PyTuple_Size(steps)) {
        Step *step = &job->steps[job->step_count];
        Py_ssize_t height, width;
        if (!PyArg_Parse(PyTuple_GetItem(steps, job->step_count), "(ii(nn)y*y*y*y*)", &step->kind,
                         &step->mode, &height, &width, &step->draws, &step->fill, &step->on,
                         &step->table))
            break;
        job->step_count++;
        step->size = (Size){height, width};
        if (!step_fits(step, job, size)) {
            refuse("a step does not fit its images");
            break;
        }
        size = step->size, job->channels = step->fill.len;
        job->most_channels = MAX(job->most_channels, job->channels);
        job->largest.height = size.height > job->largest.height ? size.height : job->largest.height;
        job->largest.width = size.width > job->largest.width ? size.width : job->largest.width;
    }
    return size;
}

static int read_scaling(Job *job, const Py_buffer *mean, const Py_buffer *std)
{
    if (std->len != mean->len || (mean->len && mean->len != 4 * job->channels) ||
        !is_aligned(mean, 4) || !is_aligned(std, 4))
        return !!refuse("the means do not match the channels");
    job->writes_floats = job->is_only_scaled = mean->len > 0;
    for (Py_ssize_t i = 0; job->writes_floats && i < TILE * job->channels; i++) {
        job->means[i] = ((const float *)mean->buf)[i % job->channels];
        job->stds[i] = ((const float *)std->buf)[i % job->channels];
        job->is_only_scaled &= job->means[i] == 0 && job->stds[i] == 1;
    }
    return 1;
}

static int find_targets(Job *job, Size size, PyObject *batches, Py_buffer *buffers)
{
    const size_t value_bytes = job->writes_floats ? 4 : 1;
    const int64_t each = (int64_t)size.height * size.width * job->channels * (int64_t)value_bytes;
    Py_ssize_t n = 0;
    for (Py_ssize_t batch = 0; batch < PyTuple_Size(batches); batch++) {
        Py_buffer *buffer = &buffers[batch];
        if (PyObject_GetBuffer(PyTuple_GetItem(batches, batch), buffer, PyBUF_WRITABLE))
            return 0;
        if (!is_aligned(buffer, value_bytes) || buffer->len % each || buffer->len / each > job->count - n)
            return !!refuse("a batch does not match the rows");
        for (Py_ssize_t offset = 0; offset < buffer->len; offset += (Py_ssize_t)each)
            job->targets[n++] = (char *)buffer->buf + offset;
    }
    return n == job->count || refuse("the batches do not hold all the rows");
}

static int matches_rows(const Job *job, const Sources *sources)
{
    const Py_ssize_t channels = job->channels, height = job->size.height, all = sources->row_bytes;
    return (0 < channels && channels <= MOST_CHANNELS && 0 < height && all % channels == 0 &&
            all / channels % height == 0 && all / channels / height == job->size.width) ||
           refuse("the shape does not match the rows");
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Job job = {0};
    PyObject *capsule, *batches, *steps;
    Py_buffer rows, mean, std;
    Py_ssize_t height, width;
    int threads = 1, most_vector_bits = 512;
    if (!PyArg_ParseTuple(arguments, "Oy*O!(nnn)(pp)O!y*y*|ii", &capsule, &rows, &PyTuple_Type,
                          &batches, &height, &width, &job.channels, &job.reads_planes,
                          &job.writes_planes, &PyTuple_Type, &steps, &mean, &std, &threads,
                          &most_vector_bits))
        return NULL;
    job.vector_bits = MIN(most_vector_bits, widest_vectors());
    job.size = (Size){height, width};
    job.count = rows.len / 8;
    job.rows = calloc((size_t)job.count + 1, sizeof *job.rows);
    job.targets = calloc((size_t)job.count + 1, sizeof *job.targets);
    Py_buffer *buffers = calloc((size_t)PyTuple_Size(batches) + 1, sizeof *buffers);
    const Sources *sources = PyCapsule_GetPointer(capsule, SOURCES);

    if (!job.rows || !job.targets || !buffers)
        PyErr_NoMemory();
    else if (!is_aligned(&rows, 8) || PyTuple_Size(steps) > MOST_STEPS)
        refuse("the rows are not int64, or there are too many steps");
    if (!PyErr_Occurred() && job.count && matches_rows(&job, sources) && find_rows(&job, sources, rows.buf)) {
        const Size size = read_steps(&job, steps);
        job.keeps_value_count = size.height * size.width * job.channels == sources->row_bytes;
        if (!PyErr_Occurred() && read_scaling(&job, &mean, &std) &&
            find_targets(&job, size, batches, buffers) && !make_batches(&job, threads))
            PyErr_NoMemory();
    }

    for (Step *step = job.steps; step < job.steps + job.step_count; step++) {
        PyBuffer_Release(&step->draws), PyBuffer_Release(&step->fill);
        PyBuffer_Release(&step->on), PyBuffer_Release(&step->table);
    }
    for (Py_ssize_t n = 0; buffers && n < PyTuple_Size(batches); n++)
        PyBuffer_Release(&buffers[n]);
    PyBuffer_Release(&rows), PyBuffer_Release(&mean), PyBuffer_Release(&std);
    free((void *)job.rows), free(job.targets), free(buffers);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* shuffle(values, length, side, turns): the twin of `Permutation` in _transforms/permutation.py */

#define TURNS 6

INLINE uint64_t feistel(uint64_t value, uint64_t side, const uint32_t *turns)
{
    uint64_t left = value / side, right = value % side;
    for (int turn = 0; turn < TURNS; turn++, turns += side) {
        const uint64_t sum = left + turns[right];
        left = right, right = sum < side ? sum : sum - side;
    }
    return left * side + right;
}

static PyObject *shuffle(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer values, turns;
    unsigned long long length, side;
    if (!PyArg_ParseTuple(arguments, "w*KKy*", &values, &length, &side, &turns))
        return NULL;
    uint64_t *value = values.buf;
    const uint32_t *turn = turns.buf;
    int fits = is_aligned(&values, 8) && is_aligned(&turns, 4) && !(side >> 32) &&
               side * side >= length && (uint64_t)turns.len == 4 * TURNS * side;
    for (Py_ssize_t n = 0; fits && n < turns.len / 4; n++)
        fits = turn[n] < side;
    for (Py_ssize_t n = 0; fits && n < values.len / 8; n++)
        if ((fits = value[n] < length))
            do
                value[n] = feistel(value[n], side, turn);
            while (value[n] >= length);
    PyBuffer_Release(&values), PyBuffer_Release(&turns);
    return fits ? Py_NewRef(Py_None) : refuse("the grid does not cover the positions");
}

/* rank(values, key, low): the twin of `_ranked`. Hashes spread so evenly that their top bits nearly
 * sort them. Each has its number in its `low` bits. */

INLINE uint64_t hashed(uint64_t value, uint64_t key)
{
    uint64_t mixed = value * 0x9E3779B97F4A7C15u + key;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9u;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EBu;
    return mixed ^ mixed >> 31;
}

static PyObject *rank(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer values;
    unsigned long long key, low;
    if (!PyArg_ParseTuple(arguments, "w*KK", &values, &key, &low))
        return NULL;
    const size_t count = (size_t)values.len / 8;
    int bits = 1;
    while ((size_t)1 << bits < count)
        bits++;
    uint64_t *value = values.buf;
    uint32_t *starts = calloc(((size_t)1 << bits) + 1, sizeof *starts);
    if (!is_aligned(&values, 8) || count >> 24 || low >> 24) {
        refuse("there are too many values, or they are not uint64");
    } else if (!starts) {
        PyErr_NoMemory();
    } else {
        for (size_t n = 0; n < count; n++)
            starts[(hashed(n, key) >> (64 - bits)) + 1]++;
        for (size_t bucket = 0; bucket < (size_t)1 << bits; bucket++)
            starts[bucket + 1] += starts[bucket];
        for (size_t n = 0; n < count; n++) {
            const uint64_t hash = hashed(n, key);
            value[starts[hash >> (64 - bits)]++] = (hash & ~low) | n;
        }
        for (size_t n = 1, place; n < count; n++) {
            const uint64_t moved = value[n];
            for (place = n; place && value[place - 1] > moved; place--)
                value[place] = value[place - 1];
            value[place] = moved;
        }
        for (size_t n = 0; n < count; n++)
            value[n] &= low;
    }
    free(starts), PyBuffer_Release(&values);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* uniform(out, positions, key): the twin of `uniform`. Each position fills one column. */

static PyObject *uniform(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer out, positions;
    unsigned long long key;
    if (!PyArg_ParseTuple(arguments, "w*y*K", &out, &positions, &key))
        return NULL;
    const size_t columns = (size_t)positions.len / 8, rows = columns ? (size_t)out.len / 8 / columns : 0;
    const int fits = is_aligned(&out, 8) && is_aligned(&positions, 8) && rows * columns * 8 == (size_t)out.len;
    const uint64_t *position = positions.buf;
    double *number = out.buf;
    for (size_t row = 0; fits && row < rows; row++)
        for (size_t n = 0; n < columns; n++)
            *number++ = (double)(int64_t)(hashed(position[n] * rows + row, key) >> 11) / (1LL << 53);
    PyBuffer_Release(&out), PyBuffer_Release(&positions);
    return fits ? Py_NewRef(Py_None) : refuse("the result does not divide among the positions");
}

/* parse(lines, separator, out): whether the lines are nothing but separated numbers up to 255.
 * If so, they are in `out`, where each line has an equal share. The twin is `np.loadtxt`. */

static int parse_line(const char *at, const char *end, int separator, uint8_t *out, Py_ssize_t count)
{
    for (Py_ssize_t n = 0; n < count; n++) {
        if (n && (at == end || *at++ != separator))
            return 0;
        const char *first = at;
        unsigned value = 0;
        while (at < end && '0' <= *at && *at <= '9' && value <= 255)
            value = 10 * value + (unsigned)(*at++ - '0');
        if (at == first || value > 255)
            return 0;
        out[n] = (uint8_t)value;
    }
    return at == end;
}

static PyObject *parse(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *lines;
    Py_buffer out;
    int separator, is_plain = 1;
    if (!PyArg_ParseTuple(arguments, "O!Cw*", &PyTuple_Type, &lines, &separator, &out))
        return NULL;
    const Py_ssize_t count = PyTuple_Size(lines), width = count ? out.len / count : 0;
    if (width * count != out.len)
        refuse("the result does not divide among the lines");
    for (Py_ssize_t n = 0, length; n < count && is_plain && !PyErr_Occurred(); n++) {
        const char *text = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(lines, n), &length);
        uint8_t *row = (uint8_t *)out.buf + n * width;
        is_plain = text && parse_line(text, text + length, separator, row, width);
    }
    PyBuffer_Release(&out);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_plain);
}

static PyObject *vector_bits(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyLong_FromLong(widest_vectors());
}

static PyMethodDef functions[] = {
    {"sources", make_sources, METH_VARARGS, "Hold arrays, end to end, to read rows from."},
    {"run", run, METH_VARARGS, "Gather, augment, convert and lay out batches."},
    {"node", make_node, METH_VARARGS, "One step of torchvision's, for images of one form."},
    {"transform_one", (PyCFunction)(void (*)(void))transform_one, METH_FASTCALL, "Run a node on an image."},
    {"transform_many", transform_many, METH_VARARGS, "Run nodes on the images of a batch."},
    {"is_unchanged", is_unchanged, METH_O, "Whether objects still hold what they held."},
    {"shuffle", shuffle, METH_VARARGS, "Turn positions into rows, in place."},
    {"rank", rank, METH_VARARGS, "Put the numbers from 0 in the order of their hashes."},
    {"uniform", uniform, METH_VARARGS, "Draw numbers from 0 to below 1 by position."},
    {"parse", parse, METH_VARARGS, "Read lines of numbers up to 255."},
    {"stamps", stamps, METH_VARARGS, "The inode, size and times of many files."},
    {"vector_bits", vector_bits, METH_NOARGS, "The widest vectors that are used on this CPU."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, add_indexed}, {Py_mod_exec, intern_names}, {0, NULL}};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "native", .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit_native(void) { return PyModuleDef_Init(&definition); }
