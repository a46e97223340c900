/* Rotations, affine warps and perspectives. By nearest neighbour, a place that is off in its last
 * bit can pick another pixel, so each library's own arithmetic is followed. */

/* `places` has each pixel's offset in a plane, or -1 for the fill. */
INLINE void gather(const void *in, void *out, const Node *node, const int32_t *places)
{
    const ptrdiff_t area = area_of(node->given.size);
    for (ptrdiff_t c = 0, at = 0; c < node->given.channels; c++, at += area)
        if (node->given.is_float) {
            const float *plane = (const float *)in + at, fill = node->fill[c];
            for (ptrdiff_t i = 0; i < area; i++)
                ((float *)out)[at + i] = places[i] < 0 ? fill : plane[places[i]];
        } else {
            const uint8_t *plane = (const uint8_t *)in + at, fill = (uint8_t)node->fill[c];
            for (ptrdiff_t i = 0; i < area; i++) {
                const uint8_t value = plane[MAX(places[i], 0)];
                ((uint8_t *)out)[at + i] = places[i] < 0 ? fill : value;
            }
        }
}

/* Pillow */

INLINE int is_inside(double x, double y, Size size)
{
    return (x >= 0) & (x < (double)size.width) & (y >= 0) & (y < (double)size.height);
}

INLINE int32_t pillow_place(double x, double y, Size size)
{
    return is_inside(x, y, size) ? (int32_t)y * (int32_t)size.width + (int32_t)x : -1;
}

/* Where the centres of one row's pixels come from. */
INLINE void pillow_row(const Operation *operation, ptrdiff_t y, double *__restrict xs, double *__restrict ys)
{
    const double *m = operation->values, down = (double)y + 0.5;
    const int32_t width = (int32_t)operation->node->given.size.width;
    for (int32_t x = 0; x < width; x++) {
        xs[x] = m[0] * (x + 0.5) + m[1] * down + m[2];
        ys[x] = m[3] * (x + 0.5) + m[4] * down + m[5];
    }
    for (int32_t x = 0; operation->node->kind == NODE_PERSPECTIVE && x < width; x++) {
        const double depth = m[6] * (x + 0.5) + m[7] * down + 1;
        xs[x] /= depth, ys[x] /= depth;
    }
}

static int fits_fixed_point(const double *m, Size size)
{
    for (int corner = 0; corner < 4; corner++) {
        const double x = (double)(corner % 2 * size.width), y = (double)(corner / 2 * size.height);
        if (!(fabs(x * m[0] + y * m[1] + m[2]) < 32768 && fabs(x * m[3] + y * m[4] + m[5]) < 32768))
            return 0;
    }
    return 1;
}

/* 16 bits of a pixel. Unsigned, so that sums may wrap. */
INLINE uint32_t fixed(double value) { return (uint32_t)(int64_t)floor(value * 65536 + 0.5); }

INLINE void pillow_affine_places(const double *m, Size size, int32_t *__restrict places)
{
    const int32_t height = (int32_t)size.height, width = (int32_t)size.width;
    if ((m[1] != 0 || m[3] != 0) && fits_fixed_point(m, size)) {
        const uint32_t x_along = fixed(m[0]), x_down = fixed(m[1]), y_along = fixed(m[3]), y_down = fixed(m[4]);
        uint32_t x_start = fixed(m[2] + m[0] * 0.5 + m[1] * 0.5), y_start = fixed(m[5] + m[3] * 0.5 + m[4] * 0.5);
        for (int32_t row = 0; row < height; row++, places += width, x_start += x_down, y_start += y_down)
            for (int32_t column = 0; column < width; column++) {
                const int32_t x = (int32_t)(x_start + (uint32_t)column * x_along) >> 16;
                const int32_t y = (int32_t)(y_start + (uint32_t)column * y_along) >> 16;
                places[column] = ((x >= 0) & (x < width) & (y >= 0) & (y < height)) ? y * width + x : -1;
            }
        return;
    }
    /* For a mere scaling, and for huge matrices, Pillow adds the steps up in double precision. */
    double x_start = m[2] + m[1] * 0.5 + m[0] * 0.5, y_start = m[5] + m[4] * 0.5 + m[3] * 0.5;
    for (int32_t row = 0; row < height; row++, x_start += m[1], y_start += m[4]) {
        double x = x_start, y = y_start;
        for (int32_t column = 0; column < width; column++, x += m[0], y += m[3])
            *places++ = pillow_place(x, y, size);
    }
}

INLINE double cubic(const double *v, double part)
{
    const double second = v[2] - v[0], third = 2 * (v[0] - v[1]) + v[2] - v[3];
    return v[1] + part * (second + part * (third + part * (v[1] - v[0] - v[2] + v[3])));
}

/* One pixel of every plane, from `taps` by `taps` pixels: 2 for bilinear, and 4 for bicubic. */
INLINE void pillow_interpolate(const uint8_t *in, uint8_t *out, Form form, double x, double y, int taps)
{
    const ptrdiff_t width = form.size.width, area = area_of(form.size);
    const double left = floor(x - 0.5), top = floor(y - 0.5);
    const double right = x - 0.5 - left, low = y - 0.5 - top;
    ptrdiff_t columns[4], rows[4];
    for (int n = 0; n < taps; n++) {
        columns[n] = (ptrdiff_t)clamp((ptrdiff_t)left + n + 1 - taps / 2, 0, width - 1);
        rows[n] = (ptrdiff_t)clamp((ptrdiff_t)top + n + 1 - taps / 2, 0, form.size.height - 1) * width;
    }
    for (ptrdiff_t c = 0; c < form.channels; c++, in += area, out += area) {
        double lines[4], v[4];
        for (int row = 0; row < taps; row++) {
            for (int n = 0; n < taps; n++)
                v[n] = in[rows[row] + columns[n]];
            lines[row] = taps == 2 ? v[0] + (v[1] - v[0]) * right : cubic(v, right);
        }
        const double value = taps == 2 ? lines[0] + (lines[1] - lines[0]) * low : cubic(lines, low);
        *out = (uint8_t)clamp32((int32_t)value, 0, 255);
    }
}

INLINE void pillow_warp(const uint8_t *in, uint8_t *out, const Operation *operation, const Scratch *scratch)
{
    const Node *node = operation->node;
    const Form form = node->given;
    const Size size = form.size;
    const int is_nearest = node->mode < FILTER_BILINEAR;
    const int goes_by_rows = !is_nearest || node->kind == NODE_PERSPECTIVE;
    double *xs = scratch->line, *ys = scratch->line + size.width;
    for (ptrdiff_t y = 0, i = 0; goes_by_rows && y < size.height; y++) {
        pillow_row(operation, y, xs, ys);
        for (ptrdiff_t x = 0; x < size.width; x++, i++)
            if (is_nearest)
                scratch->places[i] = pillow_place(xs[x], ys[x], size);
            else if (!is_inside(xs[x], ys[x], size))
                for (ptrdiff_t c = 0; c < form.channels; c++)
                    out[c * area_of(size) + i] = (uint8_t)node->fill[c];
            else if (node->mode == FILTER_BILINEAR)
                pillow_interpolate(in, out + i, form, xs[x], ys[x], 2);
            else
                pillow_interpolate(in, out + i, form, xs[x], ys[x], 4);
    }
    if (!goes_by_rows)
        pillow_affine_places(operation->values, size, scratch->places);
    if (is_nearest)
        gather(in, out, node, scratch->places);
}

/* Tensors */

/* One coordinate of torchvision's grid, and then as `grid_sample` turns it into pixels. The grid
 * is a product of matrices, which some BLAS libraries round once a term and others twice. */
INLINE void tensor_coordinates(const Operation *operation, int axis, float *__restrict out)
{
    const Node *node = operation->node;
    const int32_t height = (int32_t)node->given.size.height, width = (int32_t)node->given.size.width;
    const int is_perspective = node->kind == NODE_PERSPECTIVE, is_fused = node->flags & FUSES_GRID;
    const double *m = operation->values;
    const float half = 0.5f * (float)(axis ? height : width);
    const float along = (float)m[3 * axis] / half, down = (float)m[3 * axis + 1] / half;
    const float origin = (float)m[3 * axis + 2] / half, x_depth = (float)m[6], y_depth = (float)m[7];
    const float first_x = is_perspective ? 0.5f : 0.5f * (float)(1 - width);
    const float first_y = is_perspective ? 0.5f : 0.5f * (float)(1 - height);
    for (int32_t row = 0; row < height; row++, out += width)
        for (int32_t column = 0; column < width; column++) {
            const float x = first_x + (float)column, y = first_y + (float)row;
            const float sum = (is_fused ? fmaf(y, down, x * along) : x * along + y * down) + origin;
            const float place = is_perspective ? sum / (x * x_depth + y * y_depth + 1) - 1 : sum;
            out[column] = fmaf(place + 1, half, -0.5f);
        }
}

/* Any place outside the image, or not a number, ends up just outside it. */
INLINE float near_image(float place, int32_t length)
{
    place = place > -1 ? place : -1;
    return place < (float)length ? place : (float)length;
}

INLINE void tensor_bilinear(const float *in, float *out, const Node *node, const float *xs, const float *ys)
{
    const int32_t height = (int32_t)node->given.size.height, width = (int32_t)node->given.size.width;
    const ptrdiff_t area = area_of(node->given.size);
    for (ptrdiff_t i = 0; i < area; i++) {
        const float x = near_image(xs[i], width), y = near_image(ys[i], height);
        const int32_t left = (int32_t)floorf(x), top = (int32_t)floorf(y);
        const float west = left >= 0 && left < width ? 1 - (x - (float)left) : 0;
        const float north = top >= 0 && top < height ? 1 - (y - (float)top) : 0;
        const float east = left + 1 < width ? x - (float)left : 0, south = top + 1 < height ? y - (float)top : 0;
        const int32_t a = clamp32(left, 0, width - 1), b = MIN(left + 1, width - 1);
        const int32_t upper = clamp32(top, 0, height - 1) * width, lower = MIN(top + 1, height - 1) * width;
        const float share = node->flags & IS_MASKED ? (west + east) * (north + south) : 1;
        for (ptrdiff_t c = 0; c < node->given.channels; c++) {
            const float *plane = in + c * area;
            const float value = (plane[upper + a] * west + plane[upper + b] * east) * north +
                                (plane[lower + a] * west + plane[lower + b] * east) * south;
            out[c * area + i] = value * share + (1 - share) * node->fill[c];
        }
    }
}

INLINE void tensor_warp(const void *in, void *out, const Operation *operation, const Scratch *scratch)
{
    const Node *node = operation->node;
    const Form form = node->given;
    const int32_t height = (int32_t)form.size.height, width = (int32_t)form.size.width;
    float *xs = scratch->floats[2], *ys = xs + area_of(form.size);
    tensor_coordinates(operation, 0, xs), tensor_coordinates(operation, 1, ys);
    if (node->mode >= FILTER_BILINEAR) {
        float *result = form.is_float ? out : scratch->floats[1];
        tensor_bilinear(as_floats(in, form, scratch->floats[0]), result, node, xs, ys);
        if (!form.is_float)
            round_to_bytes(result, out, values_of(form));
        return;
    }
    for (ptrdiff_t i = 0; i < area_of(form.size); i++) {
        const int32_t x = (int32_t)nearbyintf(near_image(xs[i], width));
        const int32_t y = (int32_t)nearbyintf(near_image(ys[i], height));
        scratch->places[i] = ((x >= 0) & (x < width) & (y >= 0) & (y < height)) ? y * width + x : -1;
    }
    gather(in, out, node, scratch->places);
}
