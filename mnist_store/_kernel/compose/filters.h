/* Resizing and blurring: across and then down, each pixel a weighted sum of a few others. */

static double sinc(double x) { return x == 0 ? 1 : sin(x * PI) / (x * PI); }

static double kernel_at(double signed_distance, int filter)
{
    const double x = fabs(signed_distance);
    if (filter == FILTER_BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (filter == FILTER_BICUBIC)
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
    return -3 <= signed_distance && signed_distance < 3 ? sinc(x) * sinc(x / 3) : 0;
}

/* Pillow adds the step up, and PyTorch multiplies it in single precision. That decides the ties. */
static int nearest_taps(const Node *node, ptrdiff_t from, ptrdiff_t to, Tap *taps, float *weights)
{
    const double step = (double)from / (double)to, offset = node->mode == FILTER_NEAREST_EXACT ? 0.5 : 0;
    const float short_step = (float)from / (float)to;
    double summed = step * 0.5;
    for (ptrdiff_t n = 0; n < to; n++, summed += step) {
        const double place = node->flags & IS_PILLOW ? summed : (float)(((double)n + offset) * short_step);
        taps[n] = (Tap){(int32_t)MIN((ptrdiff_t)place, from - 1), 1 << TAP_BITS};
        weights[n] = 1;
    }
    return 1;
}

/* PyTorch's kernel for bytes keeps as many bits of each weight as let the largest fit an int16. */
static int weight_bits(const Node *node, const double *weights, ptrdiff_t count)
{
    if (!(node->flags & HAS_SHORT_WEIGHTS))
        return TAP_BITS;
    double largest = 0;
    for (ptrdiff_t n = 0; n < count; n++)
        largest = MAX(largest, weights[n]);
    int bits = 0;
    while (bits < TAP_BITS && 0.5 + largest * (2 << bits) < 1 << 15)
        bits++;
    return bits;
}

/* The taps of one axis, as Pillow works them out. Returns how many each pixel has. */
static int resizing_taps(const Node *node, ptrdiff_t from, ptrdiff_t to, Tap *taps, float *weights, double *exact)
{
    if (node->mode < FILTER_BILINEAR || from == to)
        return nearest_taps(node, from, to, taps, weights);
    const double step = (double)from / (double)to;
    const double stretch = step > 1 && node->flags & IS_ANTIALIASED ? step : 1, shrink = 1 / stretch;
    const double support = stretch * (node->mode - FILTER_BILINEAR + 1);
    const int count = (int)ceil(2 * support) + (stretch > 1);
    for (ptrdiff_t n = 0; n < to; n++) {
        const double centre = ((double)n + 0.5) * step;
        const ptrdiff_t first = MAX((ptrdiff_t)(centre - support + 0.5), 0);
        const ptrdiff_t stop = MIN((ptrdiff_t)(centre + support + 0.5), from);
        double *own = exact + n * count, total = 0;
        for (int tap = 0; tap < count; tap++) {
            const ptrdiff_t place = first + tap;
            own[tap] = place < stop ? kernel_at(((double)place - centre + 0.5) * shrink, node->mode) : 0;
            taps[n * count + tap].place = (int32_t)MIN(place, from - 1);
            total += own[tap];
        }
        for (int tap = 0; tap < count && total != 0 && total != 1; tap++)
            own[tap] /= total;
    }
    const int bits = weight_bits(node, exact, to * count);
    for (ptrdiff_t n = 0; n < to * count; n++) {
        const int32_t whole = (int32_t)(exact[n] * (1 << bits) + (exact[n] < 0 ? -0.5 : 0.5));
        taps[n].weight = whole * (1 << (TAP_BITS - bits));
        weights[n] = (float)exact[n];
    }
    return count;
}

/* The float form of `mix_rows`. */
INLINE void mix_float_rows(const float *__restrict in, ptrdiff_t pitch, float *__restrict out, Size to,
                           const Tap *taps, const float *weights, int count)
{
    for (ptrdiff_t y = 0; y < to.height; y++, out += to.width)
        for (int n = 0; n < count; n++, taps++, weights++) {
            const float *row = in + taps->place * pitch, weight = *weights;
            if (!n)
                for (ptrdiff_t x = 0; x < to.width; x++)
                    out[x] = weight * row[x];
            else if (weight != 0)
                for (ptrdiff_t x = 0; x < to.width; x++)
                    out[x] += weight * row[x];
        }
}

INLINE void mix_float_columns(const float *__restrict in, ptrdiff_t pitch, float *__restrict out, Size to,
                              const Tap *taps, const float *weights, int count)
{
    for (ptrdiff_t x = 0; x < to.width; x++, taps += count, weights += count)
        for (int n = 0; n < count; n++) {
            const float *column = in + taps[n].place, weight = weights[n];
            if (!n)
                for (ptrdiff_t y = 0; y < to.height; y++)
                    out[y * to.width + x] = weight * column[y * pitch];
            else if (weight != 0)
                for (ptrdiff_t y = 0; y < to.height; y++)
                    out[y * to.width + x] += weight * column[y * pitch];
        }
}

/* Bytes are rounded once, at the end. */
INLINE void filter_as_floats(const void *in, void *out, const Node *node, ptrdiff_t top, ptrdiff_t left,
                             const Scratch *scratch)
{
    const Filter *filter = &scratch->filter;
    const Size from = node->given.size, to = node->made.size, box = filter->box;
    float *between = scratch->floats[2];
    const float *planes = as_floats(in, node->given, scratch->floats[0]);
    float *result = node->made.is_float ? out : scratch->floats[1];
    for (ptrdiff_t c = 0; c < node->given.channels; c++) {
        const float *corner = planes + c * area_of(from) + top * from.width + left;
        float *plane = result + c * area_of(to);
        /* The pass across is the slow one, so it comes when there are fewer rows. */
        if (to.height < box.height) {
            mix_float_rows(corner, from.width, between, (Size){to.height, box.width}, filter->taps[0],
                           filter->weights[0], filter->counts[0]);
            mix_float_columns(between, box.width, plane, to, filter->taps[1], filter->weights[1], filter->counts[1]);
        } else {
            mix_float_columns(corner, from.width, between, (Size){box.height, to.width}, filter->taps[1],
                              filter->weights[1], filter->counts[1]);
            mix_float_rows(between, to.width, plane, to, filter->taps[0], filter->weights[0], filter->counts[0]);
        }
    }
    if (!node->made.is_float)
        round_to_bytes(result, out, values_of(node->made));
}

/* Bytes are rounded after each pass, so the order of the two shows in the result. */
INLINE void filter_as_bytes(const uint8_t *in, uint8_t *out, const Node *node, ptrdiff_t top, ptrdiff_t left,
                            const Scratch *scratch)
{
    const Filter *filter = &scratch->filter;
    const ptrdiff_t channels = node->given.channels;
    const Size to = node->made.size;
    const Size lost = {filter->box.height - to.height, filter->box.width - to.width};
    const int goes_down_first = node->flags & MAY_GO_DOWN_FIRST && lost.height > MAX(0, 2 * lost.width);
    uint8_t *between = (uint8_t *)scratch->floats[0], *first = (uint8_t *)scratch->floats[1];
    uint8_t *second = first + channels * area_of(node->largest);
    uint32_t *sums = (uint32_t *)(void *)scratch->floats[2];
    Size size = node->given.size;
    for (int pass = 0; pass < 2; pass++, in = between)
        if ((pass == 0) == goes_down_first) {
            resample_down(in, size, channels, pass ? out : between, to.height, top, filter->taps[0],
                          filter->counts[0], sums);
            size.height = to.height;
        } else {
            resample_across(in, size, channels, pass ? out : between, to.width, left, filter->taps[1],
                            filter->counts[1], first, second, sums);
            size.width = to.width;
        }
}

INLINE void resize_box(const void *in, void *out, const Operation *operation, Scratch *scratch)
{
    const Node *node = operation->node;
    const double *values = operation->values;
    const Size box = {(ptrdiff_t)values[2], (ptrdiff_t)values[3]}, to = node->made.size;
    Filter *filter = &scratch->filter;
    if (filter->node != node || !same_size(filter->box, box)) {
        filter->node = node, filter->box = box;
        filter->counts[0] = resizing_taps(node, box.height, to.height, filter->taps[0], filter->weights[0], scratch->line);
        filter->counts[1] = resizing_taps(node, box.width, to.width, filter->taps[1], filter->weights[1], scratch->line);
    }
    const ptrdiff_t top = (ptrdiff_t)values[0], left = (ptrdiff_t)values[1];
    const int is_fixed_point = node->flags & (IS_PILLOW | HAS_SHORT_WEIGHTS) || node->mode < FILTER_BILINEAR;
    if (is_fixed_point && !node->given.is_float)
        filter_as_bytes(in, out, node, top, left, scratch);
    else
        filter_as_floats(in, out, node, top, left, scratch);
}

/* Blurs down `in`, reflecting at its ends. `kernel` has `count` weights. */
INLINE void blur_down(const float *__restrict in, float *__restrict out, Size size, const float *kernel, int count)
{
    memset(out, 0, (size_t)area_of(size) * 4);
    for (ptrdiff_t y = 0; y < size.height; y++, out += size.width)
        for (int n = 0; n < count; n++) {
            const float *row = in + folded(y + n - count / 2, size.height, REFLECT) * size.width;
            for (ptrdiff_t x = 0; x < size.width; x++)
                out[x] += kernel[n] * row[x];
        }
}

/* `padded` has room for a row and its reflections. */
INLINE void blur_across(float *__restrict plane, float *__restrict padded, Size size, const float *kernel, int count)
{
    const ptrdiff_t reach = count / 2, width = size.width;
    for (float *row = plane; row < plane + area_of(size); row += width) {
        memcpy(padded + reach, row, (size_t)width * 4);
        for (ptrdiff_t x = 1; x <= reach; x++)
            padded[reach - x] = row[x], padded[reach + width - 1 + x] = row[width - 1 - x];
        memset(row, 0, (size_t)width * 4);
        for (int n = 0; n < count; n++)
            for (ptrdiff_t x = 0; x < width; x++)
                row[x] += kernel[n] * padded[x + n];
    }
}

static void gaussian(float *kernel, int count, double sigma)
{
    double total = 0;
    for (int n = 0; n < count; n++) {
        const double distance = (n - count / 2) / sigma, weight = exp(-0.5 * distance * distance);
        kernel[n] = weight > 1e-20 ? (float)weight : 0; /* denormal products are slow */
        total += weight;
    }
    for (int n = 0; n < count; n++)
        kernel[n] = (float)(kernel[n] / total);
}

INLINE void blur(const void *in, void *out, const Operation *operation, Scratch *scratch)
{
    const Form form = operation->node->given;
    const int across = (int)operation->node->numbers[2], down = (int)operation->node->numbers[3];
    float **kernels = scratch->filter.weights;
    scratch->filter.node = NULL;
    gaussian(kernels[0], down, operation->values[0]), gaussian(kernels[1], across, operation->values[0]);
    const float *planes = as_floats(in, form, scratch->floats[0]);
    float *result = form.is_float ? out : scratch->floats[1];
    for (ptrdiff_t at = 0; at < values_of(form); at += area_of(form.size)) {
        blur_down(planes + at, result + at, form.size, kernels[0], down);
        blur_across(result + at, scratch->floats[2], form.size, kernels[1], across);
    }
    if (!form.is_float)
        round_to_bytes(result, out, values_of(form));
}
