/* TONE. Draws: pairs of a kind of change and its amount. The twin is _transforms/tones.py. */

enum { BRIGHTNESS, CONTRAST, SATURATION, HUE, SHARPNESS, INVERT, SOLARIZE, POSTERIZE, AUTOCONTRAST,
       EQUALIZE, GREY };
enum { TRUNCATED, PILLOW, ROUNDED };

#define ONE (1 << 16) /* as a colour factor */
#define HALF (ONE / 2)
#define COLOURS uint8_t *__restrict red, uint8_t *__restrict green, uint8_t *__restrict blue

INLINE int32_t grey(int32_t red, int32_t green, int32_t blue, int mode)
{
    if (mode == TRUNCATED)
        return (19589 * red + 38470 * green + 7471 * blue) >> 16;
    return (19595 * red + 38470 * green + 7471 * blue + HALF) >> 16;
}

INLINE uint8_t blend(int32_t value, int32_t factor, int32_t rest)
{
    return (uint8_t)clamp32((value * factor + rest) >> 16, 0, 255);
}

INLINE void saturate(COLOURS, ptrdiff_t area, int32_t factor, int mode)
{
    for (ptrdiff_t i = 0; i < area; i++) {
        int32_t rest = grey(red[i], green[i], blue[i], mode) * (ONE - factor);
        rest += mode == ROUNDED ? HALF : 0;
        red[i] = blend(red[i], factor, rest);
        green[i] = blend(green[i], factor, rest);
        blue[i] = blend(blue[i], factor, rest);
    }
}

/* How far a channel lies below the brightest, where `sixth` is a sixth of the circle of hues. */
INLINE int32_t dimming(int32_t hue, int32_t turn, int32_t sixth)
{
    int32_t place = hue + turn * sixth;
    place -= place >= 6 * sixth ? 6 * sixth : 0;
    return clamp32(place < 4 * sixth - place ? place : 4 * sixth - place, 0, sixth);
}

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

INLINE void turn_hue(COLOURS, ptrdiff_t area, int32_t turn)
{
    for (ptrdiff_t i = 0; i < area; i++) {
        const int32_t r = red[i], g = green[i], b = blue[i];
        const int32_t top = MAX(r, MAX(g, b)), range = top - MIN(r, MIN(g, b)), sixth = range * ONE;
        int32_t hue = r == top ? g - b : g == top ? 2 * range + b - r : 4 * range + r - g;
        hue = hue * ONE + 6 * range * turn;
        hue += hue < 0 ? 6 * sixth : 0;
        hue -= hue >= 6 * sixth ? 6 * sixth : 0;
        red[i] = (uint8_t)(top - ((dimming(hue, 5, sixth) + HALF) >> 16));
        green[i] = (uint8_t)(top - ((dimming(hue, 3, sixth) + HALF) >> 16));
        blue[i] = (uint8_t)(top - ((dimming(hue, 1, sixth) + HALF) >> 16));
    }
}

typedef struct {
    int32_t hue, saturation, value;
} ByteHsv;

/* Pillow keeps hue and saturation as bytes. One step of hue is up to six grey levels, so its
 * roundings must fall the same way here. */
INLINE ByteHsv byte_hsv(int32_t r, int32_t g, int32_t b)
{
    const int32_t top = MAX(r, MAX(g, b)), range = top - MIN(r, MIN(g, b));
    const int32_t plus = r == top ? b : g == top ? r : g, minus = r == top ? g : g == top ? b : r;
    const int32_t base = r == top ? 0 : g == top ? 2 : 4;
    const float across = (float)MAX(range, 1);
    const float sixths = (float)((double)base + (float)(top - plus) / across - (float)(top - minus) / across);
    const double turns = sixths / 6.0 + 1.0;
    const int32_t hue = (int32_t)((float)(turns - (int32_t)turns) * 255.0);
    return (ByteHsv){hue, (int32_t)((float)range / (float)MAX(top, 1) * 255.0), top};
}

INLINE void turn_byte_hue(COLOURS, ptrdiff_t area, int32_t turn)
{
    for (ptrdiff_t i = 0; i < area; i++) {
        const ByteHsv hsv = byte_hsv(red[i], green[i], blue[i]);
        const int32_t top = hsv.value, hue = (hsv.hue + turn) & 255, depth = top * hsv.saturation;
        red[i] = (uint8_t)(top - (depth * dimming(6 * hue, 5, 255) + 32512) / 65025);
        green[i] = (uint8_t)(top - (depth * dimming(6 * hue, 3, 255) + 32512) / 65025);
        blue[i] = (uint8_t)(top - (depth * dimming(6 * hue, 1, 255) + 32512) / 65025);
    }
}

INLINE void scale_about(uint8_t *planes, ptrdiff_t area, ptrdiff_t channels, int about_mean,
                        int32_t factor, int mode)
{
    int64_t total = 0;
    if (about_mean && channels == 3)
        for (ptrdiff_t i = 0; i < area; i++)
            total += grey(planes[i], planes[area + i], planes[2 * area + i], mode);
    else if (about_mean)
        for (ptrdiff_t i = 0; i < area; i++)
            total += planes[i];
    if (mode == PILLOW)
        total = (2 * total + area) / (2 * area) * area;
    const int32_t rest = (int32_t)(total * ONE / area - total * factor / area) + (mode == ROUNDED) * HALF;
    for (ptrdiff_t i = 0; i < channels * area; i++)
        planes[i] = blend(planes[i], factor, rest);
}

/* The border stays as it is. Rows are worked through as one, and their ends then put back. */
INLINE void sharpen(uint8_t *__restrict plane, uint8_t *__restrict old, Size size, int32_t factor,
                    int mode)
{
    const ptrdiff_t w = size.width, area = size.height * w;
    memcpy(old, plane, (size_t)area);
    for (ptrdiff_t i = w + 1; i < area - w - 1; i++) {
        const uint16_t sum = (uint16_t)(old[i - w - 1] + old[i - w] + old[i - w + 1] + old[i - 1] + 5 * old[i] +
                                        old[i + 1] + old[i + w - 1] + old[i + w] + old[i + w + 1] + 6);
        plane[i] = blend(old[i], factor, sum / 13 * (ONE - factor) + (mode == ROUNDED) * HALF);
    }
    for (ptrdiff_t i = 0; i < area; i += w)
        plane[i] = old[i], plane[i + w - 1] = old[i + w - 1];
}

INLINE void stretch(uint8_t *plane, ptrdiff_t area)
{
    uint8_t low = 255, high = 0;
    for (ptrdiff_t i = 0; i < area; i++)
        low = MIN(low, plane[i]), high = MAX(high, plane[i]);
    const int32_t factor = high > low ? (255 * ONE + high - low - 1) / (high - low) : 0;
    for (ptrdiff_t i = 0; factor && i < area; i++)
        plane[i] = blend(plane[i] - low, factor, 0);
}

INLINE void equalize(uint8_t *plane, ptrdiff_t area)
{
    int32_t counts[2][256] = {{0}}; /* two, so that a run of equal pixels waits half as long */
    uint8_t table[256], high = 255;
    for (ptrdiff_t i = 0; i < area; i++)
        counts[i & 1][plane[i]]++;
    while (!counts[0][high] && !counts[1][high])
        high--;
    const int32_t step = (int32_t)(area - counts[0][high] - counts[1][high]) / 255;
    if (!step)
        return;
    for (int32_t value = 0, below = step / 2; value <= high; value++) {
        table[value] = (uint8_t)MIN(255, below / step);
        below += counts[0][value] + counts[1][value];
    }
    for (ptrdiff_t i = 0; i < area; i++)
        plane[i] = table[plane[i]];
}

/* The changes that take each byte to another without any rounding. `amount` is not negative. */
INLINE void remap(uint8_t *planes, ptrdiff_t area, ptrdiff_t channels, int64_t kind, int32_t amount)
{
    const ptrdiff_t values = area * channels;
    if (kind == INVERT || kind == SOLARIZE)
        for (ptrdiff_t i = 0; i < values; i++)
            planes[i] ^= planes[i] >= (kind == INVERT ? 0 : amount) ? 255 : 0;
    else if (kind == POSTERIZE)
        for (ptrdiff_t i = 0; i < values; i++)
            planes[i] &= (uint8_t)(0xFF00 >> MIN(amount, 8));
    else if (kind == EQUALIZE)
        for (ptrdiff_t c = 0; c < channels; c++)
            equalize(planes + c * area, area);
}

INLINE void tone(uint8_t *planes, uint8_t *scratch, Size size, ptrdiff_t channels, int64_t kind,
                 int64_t amount, int mode)
{
    const ptrdiff_t area = size.height * size.width, values = area * channels;
    const int32_t factor = kind == GREY ? 0 : (int32_t)clamp(amount, 0, 64 * ONE);
    const int32_t turn = (int32_t)clamp(amount, -HALF, HALF);
    if (factor == ONE && (kind == SHARPNESS || (0 <= kind && kind <= SATURATION)))
        return;
    if (kind == BRIGHTNESS || kind == CONTRAST)
        scale_about(planes, area, channels, kind == CONTRAST, factor, mode);
    else if ((kind == SATURATION || kind == GREY) && channels == 3)
        saturate(planes, planes + area, planes + 2 * area, area, factor, mode);
    else if (kind == HUE && channels == 3 && mode == PILLOW)
        turn_byte_hue(planes, planes + area, planes + 2 * area, area,
                      (turn * 255 + (turn < 0 ? -128 : 128)) / ONE); /* so that 0.2 is 51 */
    else if (kind == HUE && channels == 3)
        turn_hue(planes, planes + area, planes + 2 * area, area, turn);
    else
        remap(planes, area, channels, kind, factor);
    for (uint8_t *plane = planes; plane < planes + values; plane += area)
        if (kind == SHARPNESS)
            sharpen(plane, scratch, size, factor, mode);
        else if (kind == AUTOCONTRAST)
            stretch(plane, area);
}

/* CHANNELS: every plane of the result is the picture's grey. */

INLINE void spread_grey(const uint8_t *__restrict in, ptrdiff_t from, uint8_t *__restrict out,
                        ptrdiff_t to, ptrdiff_t area, int mode)
{
    for (ptrdiff_t i = 0; from == 3 && i < area; i++)
        out[i] = (uint8_t)grey(in[i], in[area + i], in[2 * area + i], mode);
    for (ptrdiff_t c = from == 3; c < to; c++)
        memcpy(out + c * area, from == 3 ? out : in, (size_t)area);
}
