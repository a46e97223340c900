/* The second phase: each image goes through the operations that were drawn for it. */

#include "scratch.h"
#include "pillow_tones.h"
#include "tensor_tones.h"
#include "filters.h"
#include "warps.h"

typedef struct {
    const Node *node;
    const char *pixels;
    ptrdiff_t strides[3]; /* in bytes: between channels, rows and columns */
    Span operations;
} Image;

typedef struct {
    const Image *images;
    const Operation *operations;
    Py_ssize_t count;
    char *target;
    Size largest;
    int interleaves; /* whether the result is laid out for Pillow, and not in planes */
    int vector_bits;
} Batch;

INLINE void float_window(const float *in, Size from, float *out, Size to, const int64_t *draw, int mode, float fill)
{
    const ptrdiff_t left = (ptrdiff_t)draw[1], across = draw[3] < 0 ? -1 : 1;
    const Span xs = inside(left, across, to.width, from.width);
    for (ptrdiff_t y = 0; y < to.height; y++, out += to.width) {
        const ptrdiff_t place = (ptrdiff_t)draw[0] + (draw[2] < 0 ? -y : y);
        const int is_filled = mode == CONSTANT && (place < 0 || place >= from.height);
        const float *row = in + folded(place, from.height, mode) * from.width;
        const Span copied = is_filled ? (Span){0, 0} : xs;
        for (ptrdiff_t x = 0; x < copied.first; x++)
            out[x] = mode == CONSTANT ? fill : row[folded(left + x * across, from.width, mode)];
        for (ptrdiff_t x = copied.first; across > 0 && x < copied.stop; x++)
            out[x] = row[left + x];
        for (ptrdiff_t x = copied.first; across < 0 && x < copied.stop; x++)
            out[x] = row[left - x];
        for (ptrdiff_t x = copied.stop; x < to.width; x++)
            out[x] = mode == CONSTANT ? fill : row[folded(left + x * across, from.width, mode)];
    }
}

INLINE void apply_window(const void *in, void *out, const Operation *operation)
{
    const Node *node = operation->node;
    const Size from = node->given.size, to = node->made.size;
    const double *values = operation->values;
    const int64_t draw[4] = {(int64_t)values[0], (int64_t)values[1], (int64_t)values[2], (int64_t)values[3]};
    for (ptrdiff_t c = 0; c < node->given.channels; c++)
        if (node->given.is_float)
            float_window((const float *)in + c * area_of(from), from, (float *)out + c * area_of(to), to,
                         draw, node->mode, node->fill[c]);
        else
            window((const uint8_t *)in + c * area_of(from), from, (uint8_t *)out + c * area_of(to), to,
                   draw, node->mode, (uint8_t)node->fill[c]);
}

INLINE void apply_grey(const void *in, void *out, const Node *node, const Scratch *scratch)
{
    const ptrdiff_t area = area_of(node->given.size);
    const size_t plane = bytes_of(node->made) / (size_t)node->made.channels;
    if (node->given.channels == 1) {
        memcpy(out, in, plane);
    } else if (node->flags & IS_PILLOW) {
        spread_grey(in, 3, out, 1, area, PILLOW);
    } else {
        float *greys = node->given.is_float ? out : scratch->floats[1];
        tensor_greys(as_floats(in, node->given, scratch->floats[0]), greys, area, toning_of(node, 0));
        if (!node->given.is_float)
            truncate_to_bytes(greys, out, area);
    }
    for (ptrdiff_t c = 1; c < node->made.channels; c++)
        memcpy((char *)out + (size_t)c * plane, out, plane);
}

/* A byte times the first number, plus it times the second. `scaling` is a Normalize, or NULL. */
INLINE void apply_floats(const uint8_t *__restrict in, float *__restrict out, const Node *node, const Node *scaling)
{
    const ptrdiff_t area = area_of(node->given.size);
    const float most = (float)node->numbers[0], rest = (float)node->numbers[1];
    for (ptrdiff_t c = 0; c < node->given.channels; c++, in += area, out += area) {
        const float mean = scaling ? (float)scaling->numbers[c] : 0;
        const float std = scaling ? (float)scaling->numbers[3 + c] : 1;
        if (scaling)
            for (ptrdiff_t i = 0; i < area; i++)
                out[i] = (in[i] * most + in[i] * rest - mean) / std;
        else
            for (ptrdiff_t i = 0; i < area; i++)
                out[i] = in[i] * most + in[i] * rest;
    }
}

INLINE void apply_normalize(float *plane, const Node *node)
{
    const ptrdiff_t area = area_of(node->given.size);
    for (ptrdiff_t c = 0; c < node->given.channels; c++, plane += area) {
        const float mean = (float)node->numbers[c], std = (float)node->numbers[3 + c];
        for (ptrdiff_t i = 0; i < area; i++)
            plane[i] = (plane[i] - mean) / std;
    }
}

INLINE void apply_erase(void *planes, const Operation *operation)
{
    const Form form = operation->node->given;
    const double *box = operation->values;
    const ptrdiff_t height = (ptrdiff_t)box[2], width = (ptrdiff_t)box[3];
    const ptrdiff_t corner = (ptrdiff_t)box[0] * form.size.width + (ptrdiff_t)box[1];
    for (ptrdiff_t c = 0; c < form.channels; c++)
        for (ptrdiff_t y = 0; y < height; y++) {
            const ptrdiff_t at = c * area_of(form.size) + corner + y * form.size.width;
            const float fill = operation->node->fill[c];
            if (!form.is_float)
                memset((uint8_t *)planes + at, (int)fill, (size_t)width);
            else if (operation->noise)
                memcpy((float *)planes + at, operation->noise + (c * height + y) * width, (size_t)width * 4);
            else
                for (ptrdiff_t x = 0; x < width; x++)
                    ((float *)planes)[at + x] = fill;
        }
}

INLINE void apply_tone(void *planes, const Operation *operation, const Scratch *scratch)
{
    const Node *node = operation->node;
    const Form form = node->given;
    const int kind = operation->tone;
    const double amount = operation->values[0];
    const int is_alike_everywhere = kind == INVERT || kind == SOLARIZE || kind == POSTERIZE || kind == EQUALIZE;
    if (is_alike_everywhere && !form.is_float) {
        remap(planes, area_of(form.size), form.channels, kind, (int32_t)clamp((int64_t)amount, 0, 256));
    } else if (node->flags & IS_PILLOW) {
        pillow_tone(planes, form, kind, amount, scratch);
    } else {
        float *floats = form.is_float ? planes : scratch->floats[0];
        as_floats(planes, form, floats);
        tensor_tone(floats, form, kind, toning_of(node, amount), scratch->floats[1]);
        if (!form.is_float)
            truncate_to_bytes(floats, planes, values_of(form));
    }
}

INLINE int works_in_place(const Operation *operation) { return operation->node->kind >= NODE_JITTER; }

/* Returns how many operations it has done: two, if it could normalize while converting. */
INLINE int apply_operation(const Operation *operation, const Operation *stop, const void *in, void *out, Scratch *scratch)
{
    const Node *node = operation->node;
    if (works_in_place(operation) && in != out)
        memcpy(out, in, bytes_of(node->given));
    switch (node->kind) {
    case NODE_WINDOW: apply_window(in, out, operation); break;
    case NODE_RESIZE: resize_box(in, out, operation, scratch); break;
    case NODE_BLUR: blur(in, out, operation, scratch); break;
    case NODE_GREY: apply_grey(in, out, node, scratch); break;
    case NODE_ERASE: apply_erase(out, operation); break;
    case NODE_NORMALIZE: apply_normalize(out, node); break;
    case NODE_JITTER:
    case NODE_TONE: apply_tone(out, operation, scratch); break;
    case NODE_FLOATS: {
        const int is_normalized = operation + 1 < stop && operation[1].node->kind == NODE_NORMALIZE;
        apply_floats(in, out, node, is_normalized ? operation[1].node : NULL);
        return 1 + is_normalized;
    }
    default:
        if (node->flags & IS_PILLOW)
            pillow_warp(in, out, operation, scratch);
        else
            tensor_warp(in, out, operation, scratch);
    }
    return 1;
}

/* The image in planes: where it lies, or else copied into `room`. Floats always lie in planes. */
INLINE const void *as_planes(const Image *image, uint8_t *room)
{
    const Form form = image->node->given;
    const ptrdiff_t *strides = image->strides, width = form.size.width, area = area_of(form.size);
    const uint8_t *pixels = (const uint8_t *)image->pixels;
    if (form.is_float || (strides[2] == 1 && strides[1] == width && (form.channels == 1 || strides[0] == area)))
        return pixels;
    if (form.channels == 3 && strides[0] == 1 && strides[2] == 3 && strides[1] == 3 * width) {
        to_planes(pixels, room, area, 3);
        return room;
    }
    if (form.channels == 3 && strides[0] == 1 && strides[2] == 4 && strides[1] == 4 * width) {
        to_planes(pixels, room, area, 4); /* `room` has space for the unused fourth */
        return room;
    }
    for (ptrdiff_t c = 0, i = 0; c < form.channels; c++)
        for (ptrdiff_t y = 0; y < form.size.height; y++)
            for (ptrdiff_t x = 0; x < width; x++)
                room[i++] = pixels[c * strides[0] + y * strides[1] + x * strides[2]];
    return room;
}

INLINE void transform_image(const Batch *batch, Py_ssize_t n, Scratch *scratch)
{
    const Image *image = batch->images + n;
    const Form made = image->node->made;
    char *target = batch->target + (size_t)n * bytes_of(made);
    const int interleaves = batch->interleaves && made.channels == 3;
    const Operation *operation = batch->operations + image->operations.first;
    const Operation *stop = batch->operations + image->operations.stop;
    /* From the last operation that moves the pixels on, they lie where they are wanted. */
    const Operation *last_move = operation;
    for (const Operation *later = operation; later < stop; later++)
        last_move = works_in_place(later) ? last_move : later;

    const void *planes = as_planes(image, scratch->images[0]);
    while (operation < stop) {
        const int is_in_first = planes == scratch->images[0];
        void *out = scratch->images[is_in_first == works_in_place(operation) ? 0 : 1];
        out = operation >= last_move && !interleaves ? target : out;
        operation += apply_operation(operation, stop, planes, out, scratch);
        planes = out;
    }
    if (interleaves)
        from_planes(planes, (uint8_t *)target, area_of(made.size), 3);
    else if (planes != target)
        memcpy(target, planes, bytes_of(made));
}

INLINE void transform_images(const Batch *batch, Span span, Scratch *scratch)
{
    for (Py_ssize_t n = span.first; n < span.stop; n++) {
        const Image *later = batch->images + MIN(n + 2, batch->count - 1);
        for (size_t offset = 0; offset < MIN(bytes_of(later->node->given), 4096); offset += LINE)
            PREFETCH((const void *)((uintptr_t)later->pixels + offset));
        transform_image(batch, n, scratch);
    }
}

AVX2 static void transform_with_avx2(const Batch *batch, Span span, Scratch *scratch)
{
    transform_images(batch, span, scratch);
}

AVX512 static void transform_with_avx512(const Batch *batch, Span span, Scratch *scratch)
{
    transform_images(batch, span, scratch);
}

static int transform_claimed(Shared *shared, int thread)
{
    const Batch *batch = shared->job;
    Scratch scratch;
    if (!allocate_scratch(&scratch, batch->largest))
        return 0;
    for (Span span = claim(shared, thread); span.first < span.stop; span = claim(shared, thread))
        if (batch->vector_bits == 512)
            transform_with_avx512(batch, span, &scratch);
        else if (batch->vector_bits == 256)
            transform_with_avx2(batch, span, &scratch);
        else
            transform_images(batch, span, &scratch);
    free(scratch.memory);
    return 1;
}
