/* Changes of colour to a Pillow image, rounded where Pillow rounds. Planes are bytes. */

/* `Image.blend`, in single precision. */
INLINE uint8_t pillow_blend(int32_t degenerate, int32_t value, float factor)
{
    return to_byte((float)degenerate + factor * (float)(value - degenerate));
}

INLINE void pillow_blend_with(uint8_t *values, ptrdiff_t count, int32_t degenerate, float factor)
{
    for (ptrdiff_t i = 0; i < count; i++)
        values[i] = pillow_blend(degenerate, values[i], factor);
}

INLINE int32_t pillow_mean_grey(const uint8_t *planes, ptrdiff_t area, ptrdiff_t channels)
{
    uint32_t total = 0;
    if (channels == 3)
        for (ptrdiff_t i = 0; i < area; i++)
            total += (uint32_t)grey(planes[i], planes[area + i], planes[2 * area + i], PILLOW);
    else
        for (ptrdiff_t i = 0; i < area; i++)
            total += planes[i];
    return (int32_t)((double)total / (double)area + 0.5);
}

INLINE void pillow_saturate(COLOURS, ptrdiff_t area, float factor)
{
    for (ptrdiff_t i = 0; i < area; i++) {
        const int32_t plain = grey(red[i], green[i], blue[i], PILLOW);
        red[i] = pillow_blend(plain, red[i], factor);
        green[i] = pillow_blend(plain, green[i], factor);
        blue[i] = pillow_blend(plain, blue[i], factor);
    }
}

/* To hue, saturation and value as bytes, and back. Pillow mixes single and double precision, and
 * one step of hue is up to six grey levels, so each conversion here is one that it makes. */
INLINE void pillow_turn_hue(COLOURS, ptrdiff_t area, int32_t turn)
{
    for (ptrdiff_t i = 0; i < area; i++) {
        const ByteHsv hsv = byte_hsv(red[i], green[i], blue[i]);
        const int32_t top = hsv.value, hue = (hsv.hue + turn) & 255, saturation = hsv.saturation;

        const double place = hue * 6.0 / 255.0;
        const int32_t sector = (int32_t)place; /* 6 is 0 again */
        const float part = (float)(place - sector), depth = (float)saturation / 255.0f;
        const double dimming = sector & 1 ? depth * part : depth * (1.0 - part);
        const int32_t low = (int32_t)(top * (1.0 - depth) + 0.5);
        const int32_t middle = (int32_t)(top * (1.0 - dimming) + 0.5);
        red[i] = (uint8_t)(sector == 1 || sector == 4 ? middle : sector == 2 || sector == 3 ? low : top);
        green[i] = (uint8_t)(sector == 1 || sector == 2 ? top : sector == 4 || sector == 5 ? low : middle);
        blue[i] = (uint8_t)(sector == 2 || sector == 5 ? middle : sector == 3 || sector == 4 ? top : low);
    }
}

/* `ImageFilter.SMOOTH`, which a tensor's sharpness uses too. The border stays as it is. */
INLINE void smooth(const uint8_t *__restrict in, uint8_t *__restrict out, Size size)
{
    const ptrdiff_t w = size.width, area = area_of(size);
    memcpy(out, in, (size_t)area);
    for (ptrdiff_t i = w + 1; i < area - w - 1; i++) {
        const uint16_t sum = (uint16_t)(in[i - w - 1] + in[i - w] + in[i - w + 1] + in[i - 1] + 5 * in[i] +
                                        in[i + 1] + in[i + w - 1] + in[i + w] + in[i + w + 1] + 6);
        out[i] = (uint8_t)(sum / 13);
    }
    for (ptrdiff_t i = 0; i < area; i += w)
        out[i] = in[i], out[i + w - 1] = in[i + w - 1];
}

INLINE void pillow_sharpen(uint8_t *__restrict plane, uint8_t *__restrict smoothed, Size size, float factor)
{
    smooth(plane, smoothed, size);
    for (ptrdiff_t i = 0; i < area_of(size); i++)
        plane[i] = pillow_blend(smoothed[i], plane[i], factor);
}

INLINE void pillow_autocontrast(uint8_t *plane, ptrdiff_t area)
{
    uint8_t low = 255, high = 0;
    for (ptrdiff_t i = 0; i < area; i++)
        low = MIN(low, plane[i]), high = MAX(high, plane[i]);
    if (high <= low)
        return;
    const double scale = 255.0 / (high - low), offset = -low * scale;
    for (ptrdiff_t i = 0; i < area; i++)
        plane[i] = (uint8_t)clamp32((int32_t)(plane[i] * scale + offset), 0, 255);
}

INLINE void pillow_tone(uint8_t *planes, Form form, int kind, double amount, const Scratch *scratch)
{
    const ptrdiff_t area = area_of(form.size), count = values_of(form);
    if (kind == BRIGHTNESS)
        pillow_blend_with(planes, count, 0, (float)amount);
    else if (kind == CONTRAST)
        pillow_blend_with(planes, count, pillow_mean_grey(planes, area, form.channels), (float)amount);
    else if (kind == SATURATION && form.channels == 3)
        pillow_saturate(planes, planes + area, planes + 2 * area, area, (float)amount);
    else if (kind == HUE && form.channels == 3)
        pillow_turn_hue(planes, planes + area, planes + 2 * area, area, (int32_t)(fmod(amount, 1) * 255));
    for (uint8_t *plane = planes; plane < planes + count; plane += area)
        if (kind == SHARPNESS)
            pillow_sharpen(plane, (uint8_t *)scratch->floats[0], form.size, (float)amount);
        else if (kind == AUTOCONTRAST)
            pillow_autocontrast(plane, area);
}
