/* What is done to one image. Each function has a NumPy twin in _transforms/primitives.py, which is its
 * specification: the two give the same bytes.
 *
 * Steps work on planes of bytes that fit the CPU's cache. Their draws may hold any numbers at all:
 * each is clamped before it is used, so that no index and no sum can leave its range. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
/* Inlined into the entry points for AVX2 and AVX-512, these loops are compiled for those too. */
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static __inline
#endif

enum { WINDOW, WARP, ERASE, TONE, RESAMPLE, CHANNELS };
enum { CONSTANT, EDGE, REFLECT, SYMMETRIC };
enum { NEAREST, BILINEAR, PILLOW_BILINEAR, PILLOW_BICUBIC, MASKED };

#define MOST_SIDE (1 << 14)
#define LANES 16       /* 32-bit numbers in the widest vector */
#define PLACE_BITS 14  /* of a pixel, in a coordinate */
#define WEIGHT_BITS 11 /* of a pixel, in a bilinear weight */

typedef struct {
    ptrdiff_t height, width;
} Size;

typedef struct {
    ptrdiff_t first, stop;
} Span;

INLINE int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

INLINE int32_t clamp32(int32_t value, int32_t low, int32_t high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}

/* Layout and type */

INLINE void to_planes(const uint8_t *__restrict in, uint8_t *__restrict out, ptrdiff_t area,
                      ptrdiff_t channels)
{
    for (ptrdiff_t i = 0; i < area; i++)
        for (ptrdiff_t c = 0; c < channels; c++)
            out[c * area + i] = in[i * channels + c];
}

INLINE void from_planes(const uint8_t *__restrict in, uint8_t *__restrict out, ptrdiff_t area,
                        ptrdiff_t channels)
{
    for (ptrdiff_t i = 0; i < area; i++)
        for (ptrdiff_t c = 0; c < channels; c++)
            out[i * channels + c] = in[c * area + i];
}

/* For every byte this is exactly `value / 255.0f`, fused or not: the first product is exact, and
 * the second adds what is left of 1/255. */
#define OVER_255(value) ((value) * (257.0f / 65536) + (value) * (1.0f / 255 / 65536))

INLINE void scale(const uint8_t *__restrict in, float *__restrict out, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        out[i] = OVER_255(in[i]);
}

/* `stride` is 0 for one mean and deviation, or 1 for one of each a value. */
INLINE void standardize(const uint8_t *__restrict in, float *__restrict out, ptrdiff_t count,
                        const float *__restrict mean, const float *__restrict std, int stride)
{
    for (ptrdiff_t i = 0; i < count; i++)
        out[i] = (OVER_255(in[i]) - mean[i * stride]) / std[i * stride];
}

/* WINDOW: crops, padding and flips. Draws: top, left, and the direction of y and of x. */

/* Where a place outside `length` pixels is read from, in every mode but CONSTANT. */
INLINE ptrdiff_t folded(ptrdiff_t place, ptrdiff_t length, int mode)
{
    if (0 <= place && place < length)
        return place;
    if (mode == EDGE || length == 1)
        return place < 0 ? 0 : length - 1;
    ptrdiff_t period = mode == REFLECT ? 2 * length - 2 : 2 * length;
    ptrdiff_t turn = (place % period + period) % period;
    return turn < length ? turn : period - turn - (mode == SYMMETRIC);
}

/* Byte by byte, compilers do not see that this is one instruction. */
INLINE uint64_t reversed(uint64_t word)
{
    word = (word & 0x00FF00FF00FF00FFu) << 8 | (word >> 8 & 0x00FF00FF00FF00FFu);
    word = (word & 0x0000FFFF0000FFFFu) << 16 | (word >> 16 & 0x0000FFFF0000FFFFu);
    return word << 32 | word >> 32;
}

INLINE void copy_16(const uint8_t *in, uint8_t *out, ptrdiff_t across)
{
    uint64_t words[2];
    if (across > 0) {
        memcpy(out, in, 16);
        return;
    }
    memcpy(words, in - 15, 16);
    words[0] = reversed(words[0]), words[1] = reversed(words[1]);
    memcpy(out, words + 1, 8), memcpy(out + 8, words, 8);
}

/* Reads each row forwards or backwards, as `across` is 1 or -1. Rows are so short that a call to
 * memcpy would cost more than the copy, and so would a decision for each. */
INLINE void copy_box(const uint8_t *in, ptrdiff_t in_pitch, ptrdiff_t across, uint8_t *out,
                     ptrdiff_t out_pitch, Size box)
{
    const ptrdiff_t last = box.width - 16;
    for (ptrdiff_t y = 0; last < 0 && y < box.height; y++)
        for (ptrdiff_t x = 0; x < box.width; x++)
            out[y * out_pitch + x] = in[y * in_pitch + x * across];
    for (ptrdiff_t y = 0; last >= 0 && y < box.height; y++) {
        copy_16(in + y * in_pitch, out + y * out_pitch, across);
        copy_16(in + y * in_pitch + last * across, out + y * out_pitch + last, across);
    }
    for (ptrdiff_t y = 0; last > 16 && y < box.height; y++)
        for (ptrdiff_t x = 16; x < last; x += 16)
            copy_16(in + y * in_pitch + x * across, out + y * out_pitch + x, across);
}

INLINE int is_whole_window(Size from, Size to, const int64_t *draw)
{
    return from.height == to.height && from.width == to.width && !draw[0] && !draw[1] &&
           draw[2] >= 0 && draw[3] >= 0;
}

/* Of `count` places that go from `start` in steps of 1 or -1, those inside `length` pixels. */
INLINE Span inside(ptrdiff_t start, ptrdiff_t step, ptrdiff_t count, ptrdiff_t length)
{
    ptrdiff_t first = (ptrdiff_t)clamp(step > 0 ? -start : start - length + 1, 0, count);
    return (Span){first, (ptrdiff_t)clamp(step > 0 ? length - start : start + 1, first, count)};
}

INLINE void window(const uint8_t *in, Size from, uint8_t *out, Size to, const int64_t *draw,
                   int mode, uint8_t fill)
{
    const ptrdiff_t top = (ptrdiff_t)clamp(draw[0], -(1 << 24), 1 << 24);
    const ptrdiff_t left = (ptrdiff_t)clamp(draw[1], -(1 << 24), 1 << 24);
    const ptrdiff_t down = draw[2] < 0 ? -1 : 1, across = draw[3] < 0 ? -1 : 1;
    const Span ys = inside(top, down, to.height, from.height);
    const Span xs = inside(left, across, to.width, from.width);
    const Size box = {ys.stop - ys.first, xs.stop - xs.first}, line = {1, box.width};
    const ptrdiff_t column = left + xs.first * across;
    if (mode == CONSTANT && box.height * box.width < to.height * to.width)
        memset(out, fill, (size_t)(to.height * to.width));
    if (box.height && box.width) {
        const uint8_t *corner = in + (top + ys.first * down) * from.width + column;
        uint8_t *target = out + ys.first * to.width + xs.first;
        if (across > 0) /* with the direction as a constant, each gets loops of its own */
            copy_box(corner, down * from.width, 1, target, to.width, box);
        else
            copy_box(corner, down * from.width, -1, target, to.width, box);
    }
    for (ptrdiff_t y = 0; mode != CONSTANT && y < to.height; y++, out += to.width) {
        const uint8_t *row = in + folded(top + y * down, from.height, mode) * from.width;
        if (box.width && (y < ys.first || y >= ys.stop))
            copy_box(row + column, 0, across, out + xs.first, 0, line);
        for (ptrdiff_t x = 0; x < xs.first; x++)
            out[x] = row[folded(left + x * across, from.width, mode)];
        for (ptrdiff_t x = xs.stop; x < to.width; x++)
            out[x] = row[folded(left + x * across, from.width, mode)];
    }
}

/* WARP. Draws: for x and then y, its change along a row, down a column, and its value at the
 * origin, in 2^-32 of a pixel. They may be followed by a shift of x and of y for every pixel. */

INLINE int32_t term(int64_t slope, ptrdiff_t place, int64_t offset)
{
    const int64_t most = (int64_t)1 << 47;
    int64_t exact = clamp(slope, -most, most) * place + clamp(offset, -most * 256, most * 256);
    return (int32_t)clamp((exact + (1 << 17)) >> (32 - PLACE_BITS), -(1 << 29), 1 << 29);
}

INLINE void add_clamped(const int32_t *__restrict in, int32_t amount, int32_t low, int32_t high,
                        int32_t *__restrict out)
{
    for (int n = 0; n < LANES; n++)
        out[n] = clamp32(in[n] + amount, low, high);
}

/* One coordinate of every pixel, on a picture with a border of one pixel. Rows are short, so each is
 * written in whole vectors, and the next covers what that spills. Both arrays have room for it. */
INLINE void coordinates(int32_t *__restrict out, int32_t *__restrict along, Size size,
                        ptrdiff_t length, const int64_t *draw, const int64_t *shifts)
{
    const int32_t most = (int32_t)(length + 1) << PLACE_BITS;
    const int32_t low = shifts ? INT32_MIN : 0, high = shifts ? INT32_MAX : most;
    for (int32_t first = 0; first < size.width; first += LANES)
        for (int32_t n = 0; n < LANES; n++)
            along[first + n] = term(draw[0], first + n, 0) + (1 << PLACE_BITS);
    for (ptrdiff_t y = 0; y < size.height; y++) {
        const int32_t start = term(draw[1], y, draw[2]);
        for (ptrdiff_t first = 0; first < size.width; first += LANES)
            add_clamped(along + first, start, low, high, out + y * size.width + first);
    }
    for (ptrdiff_t i = 0; shifts && i < size.height * size.width; i++)
        out[i] = clamp32(out[i] + (int32_t)clamp(shifts[i], -(1 << 28), 1 << 28), 0, most);
}

/* The picture with a border of `fill`, in rows of `width + 3`. */
INLINE void frame(const uint8_t *in, Size size, uint8_t fill, uint8_t *out)
{
    const ptrdiff_t pitch = size.width + 3;
    memset(out, fill, (size_t)((size.height + 4) * pitch));
    copy_box(in, size.width, 1, out + pitch + 1, pitch, size);
}

/* Halves go to the even pixel of the picture, which is an odd one of the frame. */
INLINE int32_t rounded(int32_t place)
{
    return (place + (1 << (PLACE_BITS - 1)) - ((place >> PLACE_BITS) & 1)) >> PLACE_BITS;
}

/* Here and in `bilinear`, the gather has a loop of its own, so that the rest vectorises well. */
INLINE void nearest(const uint8_t *__restrict framed, const int32_t *__restrict xs,
                    const int32_t *__restrict ys, int32_t *__restrict places,
                    uint8_t *__restrict out, Size size)
{
    const int32_t pitch = (int32_t)size.width + 3;
    for (ptrdiff_t i = 0; i < size.height * size.width; i++)
        places[i] = rounded(ys[i]) * pitch + rounded(xs[i]);
    for (ptrdiff_t i = 0; i < size.height * size.width; i++)
        out[i] = framed[places[i]];
}

/* `pairs` gets each pixel followed by the one below it, so that one load fetches a square of four.
 * `squares` holds first where each pixel's square is, and then its values. */
INLINE void bilinear(const uint8_t *__restrict framed, const int32_t *__restrict xs,
                     const int32_t *__restrict ys, uint8_t *__restrict pairs,
                     uint32_t *__restrict squares, uint8_t *__restrict out, Size size)
{
    const int32_t pitch = (int32_t)size.width + 3, part = (1 << WEIGHT_BITS) - 1;
    const ptrdiff_t area = size.height * size.width;
    for (ptrdiff_t i = 0; i < (size.height + 2) * pitch; i++)
        pairs[2 * i] = framed[i], pairs[2 * i + 1] = framed[i + pitch];
    for (ptrdiff_t i = 0; i < area; i++)
        squares[i] = (uint32_t)((ys[i] >> PLACE_BITS) * pitch + (xs[i] >> PLACE_BITS));
    for (ptrdiff_t i = 0; i < area; i++) {
        const uint8_t *square = pairs + 2 * (size_t)squares[i];
        squares[i] = square[0] | square[1] << 8 | square[2] << 16 | (uint32_t)square[3] << 24;
    }
    for (ptrdiff_t i = 0; i < area; i++) {
        uint32_t four = squares[i];
        int32_t a = four & 255, c = four >> 8 & 255, b = four >> 16 & 255, d = four >> 24;
        int32_t right = xs[i] >> (PLACE_BITS - WEIGHT_BITS) & part;
        int32_t low = ys[i] >> (PLACE_BITS - WEIGHT_BITS) & part;
        int32_t upper = (a << WEIGHT_BITS) + (b - a) * right;
        int32_t lower = (c << WEIGHT_BITS) + (d - c) * right;
        int32_t value = (upper << WEIGHT_BITS) + (lower - upper) * low;
        out[i] = (uint8_t)((value + (1 << (2 * WEIGHT_BITS - 1))) >> 2 * WEIGHT_BITS);
    }
}

/* Pillow reads past the edge as if it went on, and then fills what lies wholly outside. */
INLINE void extend_edges(uint8_t *framed, Size size)
{
    const ptrdiff_t pitch = size.width + 3;
    for (uint8_t *row = framed + pitch; row <= framed + size.height * pitch; row += pitch)
        row[0] = row[1], row[size.width + 1] = row[size.width];
    memcpy(framed, framed + pitch, (size_t)pitch);
    memcpy(framed + (size.height + 1) * pitch, framed + size.height * pitch, (size_t)pitch);
}

INLINE void bicubic(const uint8_t *in, const int32_t *xs, const int32_t *ys, uint8_t *out, Size size)
{
    const int32_t one = 1 << WEIGHT_BITS, lengths[2] = {(int32_t)size.width, (int32_t)size.height};
    for (ptrdiff_t i = 0; i < size.height * size.width; i++) {
        int32_t weights[2][4], places[2][4];
        for (int axis = 0; axis < 2; axis++) {
            const int32_t place = axis ? ys[i] : xs[i], t = place >> (PLACE_BITS - WEIGHT_BITS) & (one - 1);
            const int32_t t2 = t * t >> WEIGHT_BITS, t3 = t2 * t >> WEIGHT_BITS;
            weights[axis][0] = 2 * t2 - t - t3, weights[axis][1] = one - 2 * t2 + t3;
            weights[axis][2] = t + t2 - t3, weights[axis][3] = t3 - t2;
            for (int n = 0; n < 4; n++)
                places[axis][n] = clamp32((place >> PLACE_BITS) - 2 + n, 0, lengths[axis] - 1);
        }
        int64_t value = 0;
        for (int y = 0; y < 4; y++) {
            int32_t line = 0;
            for (int x = 0; x < 4; x++)
                line += weights[0][x] * in[places[1][y] * size.width + places[0][x]];
            value += (int64_t)line * weights[1][y];
        }
        out[i] = (uint8_t)clamp(value >> 2 * WEIGHT_BITS, 0, 255);
    }
}

/* Towards `fill` outside the picture: at once, or else over one pixel, as for a tensor. */
INLINE void fade(const int32_t *__restrict xs, const int32_t *__restrict ys, uint8_t *__restrict out,
                 Size size, int32_t fill, int at_once)
{
    const int32_t one = 1 << PLACE_BITS;
    const int32_t right = (int32_t)(size.width + 1) * one, low = (int32_t)(size.height + 1) * one;
    for (ptrdiff_t i = 0; i < size.height * size.width; i++) {
        const int32_t x = clamp32(xs[i] < right - xs[i] ? xs[i] : right - xs[i], 0, one);
        const int32_t y = clamp32(ys[i] < low - ys[i] ? ys[i] : low - ys[i], 0, one);
        const int32_t share = at_once ? (x >= one / 2 && y >= one / 2) * one : x * y >> PLACE_BITS;
        out[i] = (uint8_t)((out[i] * share + fill * (one - share) + one / 2) >> PLACE_BITS);
    }
}

/* ERASE. Draws: top, left, height and width. `noise`, if any, has a value for every pixel. */

/* For runs so short that a call to memset would cost more than the work. */
INLINE void fill_run(uint8_t *out, uint8_t fill, ptrdiff_t count)
{
    if (count < 8 || count > 16) {
        memset(out, fill, (size_t)count);
        return;
    }
    memset(out, fill, 8), memset(out + count - 8, fill, 8);
}

INLINE void erase(uint8_t *plane, Size size, const int64_t *draw, uint8_t fill,
                  const int64_t *noise)
{
    ptrdiff_t top = (ptrdiff_t)clamp(draw[0], 0, size.height);
    ptrdiff_t left = (ptrdiff_t)clamp(draw[1], 0, size.width);
    ptrdiff_t bottom = top + (ptrdiff_t)clamp(draw[2], 0, size.height - top);
    ptrdiff_t width = (ptrdiff_t)clamp(draw[3], 0, size.width - left);
    for (ptrdiff_t i = top * size.width + left; top < bottom; top++, i += size.width) {
        fill_run(plane + i, fill, width);
        for (ptrdiff_t x = 0; noise && x < width; x++)
            plane[i + x] = (uint8_t)noise[i + x];
    }
}
