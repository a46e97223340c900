/* The calls by which Python runs nodes. They check every size and index.
 *
 * A source of images is one of:
 * - an array of bytes of shape (rows, height, width, channels), with any strides;
 * - `bytes`, which hold one image as Pillow lays it out;
 * - the capsule in which an RGB image of Pillow's exports its pixels by Arrow's C data interface;
 * - a contiguous tensor on the CPU, which holds one image in planes. */

#include <math.h>

#include "nodes.h"
#include "generator.h"
#include "draws.h"
#include "operations.h"

/* Letting go of the interpreter's lock pays only for more work than a small image is. */
#define LEAST_UNLOCKED_AREA (1 << 13)

/* A node, and the images that it is to be given. */
typedef struct {
    const Node *node;
    Py_buffer buffer; /* `obj` is NULL if it holds nothing */
    Image first;
    Py_ssize_t rows, row_stride;
} Part;

static int read_array(Part *part, PyObject *source)
{
    const Form form = part->node->given;
    if (PyObject_GetBuffer(source, &part->buffer, PyBUF_STRIDES))
        return 0;
    const Py_buffer *buffer = &part->buffer;
    if (form.is_float || buffer->itemsize != 1 || buffer->ndim != 4 || buffer->shape[1] != form.size.height ||
        buffer->shape[2] != form.size.width || buffer->shape[3] != form.channels)
        return !!refuse("the array does not hold the images that the steps take");
    part->rows = buffer->shape[0], part->row_stride = buffer->strides[0];
    part->first = (Image){.pixels = buffer->buf, .strides = {buffer->strides[3], buffer->strides[1], buffer->strides[2]}};
    return 1;
}

/* The start of the struct that Arrow's C data interface defines. */
typedef struct ArrowArray {
    int64_t length, null_count, offset, buffer_count, child_count;
    const void **buffers;
    const struct ArrowArray **children;
} ArrowArray;

/* Pillow keeps a colour pixel in four bytes, which it exports as a list for each pixel. */
static int read_arrow(Part *part, PyObject *source)
{
    const Form form = part->node->given;
    const ArrowArray *pixels = PyCapsule_GetPointer(source, "arrow_array");
    const ArrowArray *bytes = pixels && pixels->child_count == 1 ? pixels->children[0] : NULL;
    if (!bytes || form.is_float || form.channels != 3 || bytes->offset || bytes->buffer_count != 2 ||
        !bytes->buffers[1] || bytes->length != 4 * area_of(form.size))
        return !!refuse("the Arrow array is not the image that the steps take");
    part->first = (Image){.pixels = bytes->buffers[1], .strides = {1, 4 * form.size.width, 4}};
    return 1;
}

/* The caller keeps `source` alive, and releases the part's buffer. */
static int read_part(Part *part, PyObject *capsule, PyObject *source)
{
    *part = (Part){.node = PyCapsule_GetPointer(capsule, NODE), .rows = 1};
    if (!part->node)
        return 0;
    const Form form = part->node->given;
    const ptrdiff_t width = form.size.width;
    if (PyBytes_CheckExact(source)) {
        if (form.is_float || PyBytes_Size(source) != values_of(form))
            return !!refuse("the bytes are not the image that the steps take");
        part->first = (Image){.pixels = PyBytes_AsString(source), .strides = {1, form.channels * width, form.channels}};
        return 1;
    }
    if (PyCapsule_CheckExact(source))
        return read_arrow(part, source);
    if (PyObject_CheckBuffer(source))
        return read_array(part, source);
    part->first = (Image){.pixels = tensor_memory(source, bytes_of(form)), .strides = {area_of(form.size), width, 1}};
    return part->first.pixels != NULL;
}

static int find_image(Image *image, const Part *part, int64_t row)
{
    if (row < 0 || row >= part->rows) {
        PyErr_SetString(PyExc_IndexError, "a row is out of range");
        return 0;
    }
    *image = part->first;
    image->node = part->node, image->pixels += row * part->row_stride;
    return 1;
}

/* Draws for each image in turn, and then fills the batch's target. */
static int draw_and_transform(Batch *batch, Image *images, PyObject *generator, int threads)
{
    static const Operation none;
    Drawing drawing = {.generator = {.generator = generator}};
    for (Image *image = images; image < images + batch->count && !PyErr_Occurred(); image++) {
        image->operations.first = drawing.count;
        draw(&drawing, image->node);
        image->operations.stop = drawing.count;
        batch->largest.height = MAX(batch->largest.height, image->node->largest.height);
        batch->largest.width = MAX(batch->largest.width, image->node->largest.width);
    }
    return_state(&drawing.generator);
    if (!PyErr_Occurred()) {
        batch->images = images, batch->operations = drawing.operations ? drawing.operations : &none;
        const Py_ssize_t area = area_of(batch->largest);
        Shared shared = {.work = transform_claimed, .job = batch, .count = batch->count, .share = 1 + (1 << 14) / area};
        const int is_small = batch->count * area < LEAST_UNLOCKED_AREA;
        if (!(is_small ? work_alone(&shared) : work_on_threads(&shared, threads)))
            PyErr_NoMemory();
    }
    free(drawing.operations), Py_XDECREF(drawing.noises);
    return !PyErr_Occurred();
}

/* transform_one(node, source, row, generator, target): fills the tensor `target` and returns it.
 * If that is None, it returns bytes for Pillow. */
static PyObject *transform_one(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    if (count != 5)
        return refuse("transform_one takes five arguments");
    Part part;
    Image image;
    PyObject *result = NULL;
    if (read_part(&part, arguments[0], arguments[1]) && find_image(&image, &part, PyLong_AsSsize_t(arguments[2]))) {
        const Form made = part.node->made;
        Batch batch = {.count = 1, .interleaves = arguments[4] == Py_None, .vector_bits = widest_vectors()};
        if (!batch.interleaves)
            batch.target = tensor_memory(result = Py_NewRef(arguments[4]), bytes_of(made));
        else if (made.is_float)
            refuse("floats cannot be laid out for Pillow");
        else if ((result = PyBytes_FromStringAndSize(NULL, values_of(made))))
            batch.target = PyBytes_AsString(result);
        if (!batch.target || !draw_and_transform(&batch, &image, arguments[3], 1))
            Py_CLEAR(result);
    }
    PyBuffer_Release(&part.buffer);
    return result;
}

static int read_parts(Part *parts, PyObject *pairs)
{
    for (Py_ssize_t n = 0; n < PyTuple_Size(pairs); n++) {
        PyObject *capsule, *source;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, n), "OO", &capsule, &source) || !read_part(parts + n, capsule, source))
            return 0;
        if (!same_form(parts[n].node->made, parts[0].node->made))
            return !!refuse("the images of a batch must come out alike");
    }
    return 1;
}

static int find_images(Image *images, const Part *parts, Py_ssize_t part_count, const Py_buffer *owners, const Py_buffer *rows)
{
    for (Py_ssize_t n = 0; n < rows->len / 8; n++) {
        int64_t owner = 0, row;
        memcpy(&row, (const char *)rows->buf + 8 * n, 8);
        if (owners->len)
            memcpy(&owner, (const char *)owners->buf + 8 * n, 8);
        if (owner < 0 || owner >= part_count)
            return !!refuse("there is no such part");
        if (!find_image(images + n, parts + owner, row))
            return 0;
    }
    return 1;
}

/* transform_many(parts, owners, rows, generator, target, threads, most_vector_bits): image `n` of
 * the tensor `target` is made by the pair of a node and a source `parts[owners[n]]`, from its row
 * `rows[n]`. Those two are int64. With no owners, every image is of the first part. */
static PyObject *transform_many(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *pairs, *generator, *target;
    Py_buffer owners, rows;
    int threads, most_vector_bits = 512;
    if (!PyArg_ParseTuple(arguments, "O!y*y*OOi|i", &PyTuple_Type, &pairs, &owners, &rows, &generator,
                          &target, &threads, &most_vector_bits))
        return NULL;
    const Py_ssize_t part_count = PyTuple_Size(pairs);
    Batch batch = {.count = rows.len / 8, .vector_bits = MIN(most_vector_bits, widest_vectors())};
    Part *parts = calloc((size_t)part_count + 1, sizeof *parts);
    Image *images = malloc(((size_t)batch.count + 1) * sizeof *images);
    if (!parts || !images)
        PyErr_NoMemory();
    else if (!part_count || !batch.count || rows.len % 8 || (owners.len && owners.len != rows.len))
        refuse("a batch needs parts, and rows as int64 with an owner each");
    else if (read_parts(parts, pairs) && find_images(images, parts, part_count, &owners, &rows) &&
             (batch.target = tensor_memory(target, (size_t)batch.count * bytes_of(parts[0].node->made))))
        draw_and_transform(&batch, images, generator, threads);

    for (Py_ssize_t n = 0; parts && n < part_count; n++)
        PyBuffer_Release(&parts[n].buffer);
    PyBuffer_Release(&owners), PyBuffer_Release(&rows);
    free(parts), free(images);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
