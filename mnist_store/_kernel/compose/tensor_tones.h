/* Changes of colour to a tensor, in single precision and in torchvision's order of operations.
 *
 * Bytes are widened before and truncated after, as there. v2 multiplies and adds in one step where
 * v1 takes two, which can move a byte by one. */

#define FLOAT_COLOURS float *__restrict red, float *__restrict green, float *__restrict blue

typedef struct {
    int is_v2, is_bytes;
    float top; /* white */
    float factor, rest; /* the second is 1 - factor */
} Toning;

INLINE float tensor_grey(float red, float green, float blue, Toning toning)
{
    const float fused = fmaf(blue, 0.114f, fmaf(green, 0.587f, red * 0.2989f));
    const float value = toning.is_v2 ? fused : 0.2989f * red + 0.587f * green + 0.114f * blue;
    return toning.is_bytes ? floorf(value) : value;
}

INLINE float tensor_blend(float value, float degenerate, Toning toning)
{
    const float own = value * toning.factor;
    return clampf(toning.is_v2 ? fmaf(degenerate, toning.rest, own) : own + degenerate * toning.rest, toning.top);
}

INLINE void tensor_greys(const float *__restrict planes, float *__restrict out, ptrdiff_t area, Toning toning)
{
    for (ptrdiff_t i = 0; i < area; i++)
        out[i] = tensor_grey(planes[i], planes[area + i], planes[2 * area + i], toning);
}

/* Exact for whole numbers whose sum is below 2^24, in whatever order PyTorch adds them. */
INLINE float tensor_mean(const float *values, ptrdiff_t count)
{
    double sums[8] = {0}, total = 0;
    ptrdiff_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int n = 0; n < 8; n++)
            sums[n] += values[i + n];
    for (; i < count; i++)
        total += values[i];
    for (int n = 0; n < 8; n++)
        total += sums[n];
    return (float)total / (float)count;
}

INLINE void tensor_turn_hue(FLOAT_COLOURS, ptrdiff_t area, Toning toning)
{
    const int is_v2 = toning.is_v2;
    for (ptrdiff_t i = 0; i < area; i++) {
        const float r = red[i], g = green[i], b = blue[i];
        const float top = MAX(r, MAX(g, b)), range = top - MIN(r, MIN(g, b));
        const float depth = range / (range == 0 ? 1 : top), across = range == 0 ? 1 : range;
        const float plus = r == top ? b : g == top ? r : g, minus = r == top ? g : g == top ? b : r;
        const float base = r == top ? 0 : g == top ? 2 : 4;
        const float sixths = base + (top - plus) / across - (top - minus) / across;
        const float turns = (is_v2 ? sixths * (float)(1.0 / 6) : sixths / 6) + 1;
        const float turned = turns - floorf(turns) + toning.factor;

        const float place = (turned - floorf(turned)) * 6, sector = floorf(place), part = place - sector;
        const float rising = is_v2 ? depth * part + (1 - depth) : 1 - depth * (1 - part);
        const float share = sector == 1 || sector == 3 || sector == 5 ? 1 - depth * part : rising;
        const float low = clampf(top * (1 - depth), 1), middle = clampf(top * share, 1);
        red[i] = sector == 1 || sector == 4 ? middle : sector == 2 || sector == 3 ? low : top;
        green[i] = sector == 1 || sector == 2 ? top : sector == 4 || sector == 5 ? low : middle;
        blue[i] = sector == 2 || sector == 5 ? middle : sector == 3 || sector == 4 ? top : low;
    }
}

INLINE void tensor_hue(float *planes, ptrdiff_t area, Toning toning)
{
    for (ptrdiff_t i = 0; toning.is_bytes && i < 3 * area; i++)
        planes[i] = toning.is_v2 ? planes[i] * (float)(1.0 / 255) : planes[i] / 255;
    tensor_turn_hue(planes, planes + area, planes + 2 * area, area, toning);
    for (ptrdiff_t i = 0; toning.is_bytes && i < 3 * area; i++)
        planes[i] *= 255.999f;
}

/* Thirteenths never lie near a half, so rounded bytes do not depend on the order of the sum. */
INLINE void tensor_sharpen(float *__restrict plane, float *__restrict smoothed, Size size, Toning toning)
{
    const ptrdiff_t w = size.width, area = area_of(size);
    if (size.height <= 2 || w <= 2)
        return;
    memcpy(smoothed, plane, (size_t)area * 4);
    for (ptrdiff_t i = w + 1; i < area - w - 1; i++) {
        const float *at = plane + i;
        const float mean = (at[-w - 1] + at[-w] + at[1 - w] + at[-1] + 5 * at[0] + at[1] + at[w - 1] +
                            at[w] + at[w + 1]) * (1.0f / 13);
        smoothed[i] = toning.is_bytes ? nearbyintf(mean) : mean;
    }
    for (ptrdiff_t i = 0; i < area; i += w)
        smoothed[i] = plane[i], smoothed[i + w - 1] = plane[i + w - 1];
    for (ptrdiff_t i = 0; i < area; i++) {
        const float fused = clampf(fmaf(smoothed[i] - plane[i], toning.rest, plane[i]), toning.top);
        plane[i] = toning.is_v2 ? fused : tensor_blend(plane[i], smoothed[i], toning);
    }
}

INLINE void tensor_autocontrast(float *plane, ptrdiff_t area, Toning toning)
{
    float low = plane[0], high = plane[0];
    for (ptrdiff_t i = 0; i < area; i++)
        low = MIN(low, plane[i]), high = MAX(high, plane[i]);
    const int is_flat = high == low;
    const float offset = is_flat ? 0 : low;
    const float divisor = is_flat || !toning.is_v2 ? 1 : (high - low) * (float)(1.0 / toning.top);
    const float scale = is_flat || toning.is_v2 ? 1 : 1 / (high - low) * toning.top;
    for (ptrdiff_t i = 0; i < area; i++)
        plane[i] = clampf((plane[i] - offset) / divisor * scale, toning.top);
}

INLINE Toning toning_of(const Node *node, double amount)
{
    const int is_bytes = !node->given.is_float;
    return (Toning){node->flags & IS_V2, is_bytes, is_bytes ? 255 : 1, (float)amount, (float)(1 - amount)};
}

INLINE void tensor_tone(float *planes, Form form, int kind, Toning toning, float *room)
{
    const ptrdiff_t area = area_of(form.size), count = values_of(form);
    const int is_colour = form.channels == 3;
    if (is_colour && (kind == CONTRAST || kind == SATURATION))
        tensor_greys(planes, room, area, toning);
    if (kind == BRIGHTNESS || kind == CONTRAST) {
        const float mean = kind == CONTRAST ? tensor_mean(is_colour ? room : planes, area) : 0;
        for (ptrdiff_t i = 0; i < count; i++)
            planes[i] = tensor_blend(planes[i], mean, toning);
    } else if (kind == HUE && is_colour) {
        tensor_hue(planes, area, toning);
    } else if (kind == INVERT || kind == SOLARIZE) {
        for (ptrdiff_t i = 0; i < count; i++)
            planes[i] = kind == INVERT || planes[i] >= toning.factor ? toning.top - planes[i] : planes[i];
    }
    for (float *plane = planes; plane < planes + count; plane += area)
        if (kind == SHARPNESS)
            tensor_sharpen(plane, room, form.size, toning);
        else if (kind == AUTOCONTRAST)
            tensor_autocontrast(plane, area, toning);
        else if (kind == SATURATION && is_colour)
            for (ptrdiff_t i = 0; i < area; i++)
                plane[i] = tensor_blend(plane[i], room[i], toning);
}
