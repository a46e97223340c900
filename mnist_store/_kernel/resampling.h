/* RESAMPLE: resizing and blurring, across and then down, rounded as Pillow does.
 * Draws: top, left, and the entry of the table for y and for x. The twin is _transforms/resample.py. */

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define TAP_BITS 22

typedef struct {
    int32_t place, weight;
} Tap;

INLINE void transpose_8x8(const uint8_t *in, ptrdiff_t in_pitch, uint8_t *out, ptrdiff_t out_pitch)
{
    static const uint64_t masks[] = {0x00FF00FF00FF00FFu, 0x0000FFFF0000FFFFu, 0x00000000FFFFFFFFu};
    uint64_t rows[8];
    for (int n = 0; n < 8; n++)
        memcpy(rows + n, in + n * in_pitch, 8);
    for (int turn = 0; turn < 3; turn++)
        for (int pair = 0; pair < 4; pair++) {
            const int gap = 1 << turn, n = (pair >> turn << (turn + 1)) + pair % gap;
            const uint64_t swapped = (rows[n] >> 8 * gap ^ rows[n + gap]) & masks[turn];
            rows[n + gap] ^= swapped, rows[n] ^= swapped << 8 * gap;
        }
    for (int n = 0; n < 8; n++)
        memcpy(out + n * out_pitch, rows + n, 8);
}

#ifdef __SSE2__
/* Four rounds of interleaving rows 8 apart turn 16 rows on their side. */
INLINE void transpose_16x16(const uint8_t *in, ptrdiff_t in_pitch, uint8_t *out, ptrdiff_t out_pitch)
{
    __m128i rows[16], mixed[16];
    for (int n = 0; n < 16; n++)
        rows[n] = _mm_loadu_si128((const __m128i *)(const void *)(in + n * in_pitch));
    for (int turn = 0; turn < 4; turn++) {
        for (int n = 0; n < 8; n++) {
            mixed[2 * n] = _mm_unpacklo_epi8(rows[n], rows[n + 8]);
            mixed[2 * n + 1] = _mm_unpackhi_epi8(rows[n], rows[n + 8]);
        }
        for (int n = 0; n < 16; n++)
            rows[n] = mixed[n];
    }
    for (int n = 0; n < 16; n++)
        _mm_storeu_si128((__m128i *)(void *)(out + n * out_pitch), rows[n]);
}
#endif

INLINE void transpose(const uint8_t *in, uint8_t *out, ptrdiff_t height, ptrdiff_t width)
{
#ifdef __SSE2__
    if (height >= 16 && width >= 16) {
        for (ptrdiff_t y = 0; y < height; y += 16)
            for (ptrdiff_t x = 0; x < width; x += 16) {
                const ptrdiff_t top = MIN(y, height - 16), left = MIN(x, width - 16);
                transpose_16x16(in + top * width + left, width, out + left * height + top, height);
            }
        return;
    }
#endif
    const uint16_t one = 1;
    const int by_blocks = height >= 8 && width >= 8 && *(const uint8_t *)&one;
    for (ptrdiff_t y = 0; y < height; y += by_blocks ? 8 : 1)
        for (ptrdiff_t x = 0; x < width; x += by_blocks ? 8 : 1) {
            const ptrdiff_t top = MIN(y, height - 8), left = MIN(x, width - 8);
            if (by_blocks)
                transpose_8x8(in + top * width + left, width, out + left * height + top, height);
            else
                out[x * height + y] = in[y * width + x];
        }
}

/* The usual case, a bilinear enlargement, needs no sums in memory. */
INLINE void mix_two(const uint8_t *__restrict first, const uint8_t *__restrict second, const Tap *tap,
                    uint8_t *__restrict out, ptrdiff_t count)
{
    const uint32_t a = (uint32_t)tap[0].weight, b = (uint32_t)tap[1].weight;
    for (ptrdiff_t x = 0; x < count; x++) {
        const int32_t sum = (int32_t)(a * first[x] + b * second[x] + (1u << (TAP_BITS - 1)));
        out[x] = (uint8_t)clamp32(sum >> TAP_BITS, 0, 255);
    }
}

/* Each of `count` rows of the result is a weighted sum of whole rows, which vectorises. */
INLINE void mix_rows(const uint8_t *__restrict in, Size from, uint8_t *__restrict out,
                     ptrdiff_t count, int64_t origin, const Tap *tap, int taps,
                     uint32_t *__restrict sums)
{
    origin = clamp(origin, -(1 << 24), 1 << 24);
    for (ptrdiff_t y = 0; taps == 2 && y < count; y++, out += from.width, tap += 2)
        mix_two(in + clamp(origin + tap[0].place, 0, from.height - 1) * from.width,
                in + clamp(origin + tap[1].place, 0, from.height - 1) * from.width, tap, out, from.width);
    for (ptrdiff_t y = 0; taps != 2 && y < count; y++, out += from.width) {
        for (int n = 0; n < taps; n++, tap++) {
            const uint8_t *row = in + clamp(origin + tap->place, 0, from.height - 1) * from.width;
            const uint32_t weight = (uint32_t)tap->weight;
            if (!n)
                for (ptrdiff_t x = 0; x < from.width; x++)
                    sums[x] = weight * row[x] + (1u << (TAP_BITS - 1));
            else if (weight)
                for (ptrdiff_t x = 0; x < from.width; x++)
                    sums[x] += weight * row[x];
        }
        for (ptrdiff_t x = 0; x < from.width; x++)
            out[x] = (uint8_t)clamp32((int32_t)sums[x] >> TAP_BITS, 0, 255);
    }
}

/* `first` and `second` are scratch, and `out` may be `first`. All planes are turned on their sides
 * together. */
INLINE void resample_across(const uint8_t *in, Size from, ptrdiff_t channels, uint8_t *out,
                            ptrdiff_t width, int64_t left, const Tap *across, int taps,
                            uint8_t *first, uint8_t *second, uint32_t *sums)
{
    const ptrdiff_t rows = channels * from.height;
    transpose(in, first, rows, from.width);
    mix_rows(first, (Size){from.width, rows}, second, width, left, across, taps, sums);
    transpose(second, out, width, rows);
}

INLINE void resample_down(const uint8_t *in, Size from, ptrdiff_t channels, uint8_t *out,
                          ptrdiff_t height, int64_t top, const Tap *down, int taps, uint32_t *sums)
{
    for (ptrdiff_t c = 0; c < channels; c++)
        mix_rows(in + c * from.height * from.width, from, out + c * height * from.width, height, top,
                 down, taps, sums);
}
