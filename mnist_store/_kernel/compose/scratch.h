/* One thread's working memory, and conversions between bytes and floats in it. */

typedef struct {
    Size box; /* this and `node` are what the taps were last worked out for */
    const Node *node;
    int counts[2];  /* taps a pixel, down and across */
    Tap *taps[2];
    float *weights[2];
} Filter;

typedef struct {
    void *images[2];    /* operations go back and forth between these */
    float *floats[3];   /* each as large as an image of floats */
    int32_t *places;    /* a value for each pixel */
    double *line;       /* as long as the longest kernel */
    Filter filter;
    char *memory;
} Scratch;

/* Pages that no operation touches cost nothing. */
static int allocate_scratch(Scratch *scratch, Size largest)
{
    const size_t plane = ((size_t)area_of(largest) * 4 / LINE + 1) * LINE;
    /* Lanczos has the most taps: six for each pixel of the longer side, and three more for each
     * of the result. The count is a multiple of 16, so that every part stays aligned. */
    const size_t taps = 16 * (size_t)MAX(largest.height, largest.width);
    const size_t filter = taps * (sizeof(Tap) + sizeof(float));
    *scratch = (Scratch){.memory = malloc(16 * plane + 2 * filter + taps * sizeof(double) + LINE)};
    if (!scratch->memory)
        return 0;
    char *next = scratch->memory + (LINE - (uintptr_t)scratch->memory % LINE);
    for (int n = 0; n < 2; n++) {
        scratch->images[n] = take_memory(&next, 3 * plane);
        scratch->filter.taps[n] = take_memory(&next, taps * sizeof(Tap));
        scratch->filter.weights[n] = take_memory(&next, taps * sizeof(float));
    }
    for (int n = 0; n < 3; n++)
        scratch->floats[n] = take_memory(&next, 3 * plane);
    scratch->places = take_memory(&next, plane);
    scratch->line = take_memory(&next, taps * sizeof(double));
    return 1;
}

/* Not a number stays one, as in `Tensor.clamp`. */
INLINE float clampf(float value, float top)
{
    value = value < 0 ? 0 : value;
    return value > top ? top : value;
}

/* Towards zero. Not a number becomes 0. */
INLINE uint8_t to_byte(float value)
{
    value = value > 0 ? value : 0;
    return (uint8_t)(int32_t)(value < 255 ? value : 255);
}

INLINE void widen(const uint8_t *__restrict in, float *__restrict out, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        out[i] = in[i];
}

INLINE void truncate_to_bytes(const float *__restrict in, uint8_t *__restrict out, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        out[i] = to_byte(in[i]);
}

INLINE void round_to_bytes(const float *__restrict in, uint8_t *__restrict out, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        out[i] = to_byte(nearbyintf(in[i]));
}

/* The image as floats: itself, or else its copy in `room`. */
INLINE const float *as_floats(const void *image, Form form, float *room)
{
    if (form.is_float)
        return image;
    widen(image, room, values_of(form));
    return room;
}
