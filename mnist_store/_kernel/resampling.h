/* RESAMPLE: resizing and blurring, across and then down, rounded as Pillow does.
 * Draws: top, left, and the entry of the table for y and for x. The twin is _ops/resampling.py. */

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

INLINE void transpose(const uint8_t *in, uint8_t *out, ptrdiff_t height, ptrdiff_t width)
{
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

/* Each of `count` rows of the result is a weighted sum of whole rows, which vectorises. */
INLINE void mix_rows(const uint8_t *__restrict in, Size from, uint8_t *__restrict out,
                     ptrdiff_t count, int64_t origin, const Tap *tap, int taps,
                     uint32_t *__restrict sums)
{
    origin = clamp(origin, -(1 << 24), 1 << 24);
    for (ptrdiff_t y = 0; y < count; y++, out += from.width) {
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
