/* The first phase: from a node and PyTorch's generator to the operations that one image gets.
 * Each kind takes the words that torchvision's class takes, in its order. */

#define PI 3.14159265358979323846
#define BOX_TRIES 10

typedef struct {
    Generator generator;
    Operation *operations;
    Py_ssize_t count, capacity;
    Operation lost;  /* written to once memory has run out */
    PyObject *noises; /* a list that keeps the operations' noise alive, or NULL */
} Drawing;

static Operation *add_operation(Drawing *drawing, const Node *node)
{
    if (drawing->count == drawing->capacity) {
        const Py_ssize_t capacity = 8 + 2 * drawing->capacity;
        Operation *grown = realloc(drawing->operations, (size_t)capacity * sizeof *grown);
        if (!grown) {
            PyErr_NoMemory();
            return &drawing->lost;
        }
        drawing->operations = grown, drawing->capacity = capacity;
    }
    Operation *operation = &drawing->operations[drawing->count++];
    *operation = (Operation){.node = node};
    return operation;
}

static void add_tone(Drawing *drawing, const Node *node, int tone, double amount)
{
    Operation *operation = add_operation(drawing, node);
    operation->tone = tone, operation->values[0] = amount;
}

static void add_box(Drawing *drawing, const Node *node, ptrdiff_t top, ptrdiff_t left, Size size)
{
    double *values = add_operation(drawing, node)->values;
    values[0] = (double)top, values[1] = (double)left;
    values[2] = (double)size.height, values[3] = (double)size.width;
}

/* What only Python can do exactly. It may draw from the generator itself. Consumes `arguments`. */
static PyObject *call_back(Drawing *drawing, const Node *node, Py_ssize_t which, PyObject *arguments)
{
    return_state(&drawing->generator);
    PyObject *function = PyErr_Occurred() ? NULL : PyTuple_GetItem(node->callbacks, which);
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(arguments);
    return result;
}

/* Boxes, for RandomResizedCrop and RandomErasing */

static Size sides_of(double area, float ratio)
{
    const double most = 2 * MOST_NODE_SIDE;
    return (Size){(ptrdiff_t)fmin(nearbyint(sqrt(area * ratio)), most),
                  (ptrdiff_t)fmin(nearbyint(sqrt(area / ratio)), most)};
}

/* The side that grows with the ratio comes first. The node's first callback is `torch.exp`. */
static Size draw_sides(Drawing *drawing, const Node *node)
{
    Generator *generator = &drawing->generator;
    const double area = (double)area_of(node->given.size) * next_uniform(generator, node->numbers, node->flags);
    const float log_ratio = next_uniform(generator, node->numbers + 2, node->flags);
    /* PyTorch's exponential may differ from ours in the last bits. Ask for it where that matters. */
    const float ratio = (float)exp(log_ratio), slack = ratio / (1 << 21);
    const Size sides = sides_of(area, ratio - slack);
    if (same_size(sides, sides_of(area, ratio + slack)))
        return sides;
    PyObject *theirs = call_back(drawing, node, 0, Py_BuildValue("(d)", (double)log_ratio));
    const double exact = theirs ? PyFloat_AsDouble(theirs) : 1;
    Py_XDECREF(theirs);
    return sides_of(area, (float)exact);
}

static void draw_resize(Drawing *drawing, const Node *node)
{
    const double *numbers = node->numbers;
    const Size whole = node->given.size;
    const int is_random = numbers[8] != 0;
    for (int attempt = 0; is_random && attempt < BOX_TRIES; attempt++) {
        const Size sides = draw_sides(drawing, node), box = {sides.width, sides.height};
        if (0 < box.width && box.width <= whole.width && 0 < box.height && box.height <= whole.height) {
            const ptrdiff_t top = next_randint(&drawing->generator, whole.height - box.height + 1);
            const ptrdiff_t left = next_randint(&drawing->generator, whole.width - box.width + 1);
            add_box(drawing, node, top, left, box);
            return;
        }
    }
    const Size box = {(ptrdiff_t)clamp((int64_t)numbers[6], 1, whole.height),
                      (ptrdiff_t)clamp((int64_t)numbers[7], 1, whole.width)};
    add_box(drawing, node, (ptrdiff_t)clamp((int64_t)numbers[4], 0, whole.height - box.height),
            (ptrdiff_t)clamp((int64_t)numbers[5], 0, whole.width - box.width), box);
}

static const float *draw_noise(Drawing *drawing, const Node *node, Size box)
{
    const Form form = {box, node->given.channels, 1};
    if (PyErr_Occurred() || (!drawing->noises && !(drawing->noises = PyList_New(0))))
        return NULL;
    PyObject *shape = Py_BuildValue("(nnn)", (Py_ssize_t)form.channels, (Py_ssize_t)box.height, (Py_ssize_t)box.width);
    PyObject *noise = call_back(drawing, node, 1, shape);
    const int is_kept = noise && !PyList_Append(drawing->noises, noise);
    Py_XDECREF(noise);
    return is_kept && values_of(form) ? tensor_memory(noise, bytes_of(form)) : NULL;
}

static void draw_erase(Drawing *drawing, const Node *node)
{
    const Size whole = node->given.size;
    for (int attempt = 0; attempt < BOX_TRIES; attempt++) {
        const Size box = draw_sides(drawing, node);
        if (box.height < whole.height && box.width < whole.width) {
            const float *noise = node->mode ? draw_noise(drawing, node, box) : NULL;
            const ptrdiff_t top = next_randint(&drawing->generator, whole.height - box.height + 1);
            const ptrdiff_t left = next_randint(&drawing->generator, whole.width - box.width + 1);
            add_box(drawing, node, top, left, box);
            if (!PyErr_Occurred())
                drawing->operations[drawing->count - 1].noise = noise;
            return;
        }
    }
}

static void draw_window(Drawing *drawing, const Node *node)
{
    const double *numbers = node->numbers;
    double corner[2] = {numbers[0], numbers[1]};
    for (int axis = 0; axis < 2; axis++)
        if (numbers[4 + axis] >= 1)
            corner[axis] += (double)next_randint(&drawing->generator, (ptrdiff_t)numbers[4 + axis]);
    double *values = add_operation(drawing, node)->values;
    values[0] = corner[0], values[1] = corner[1], values[2] = numbers[2], values[3] = numbers[3];
}

/* Warps. Their values are the matrix that takes a pixel of the result to its place in the image. */

/* Amount `n` has its range at `numbers[2 * n]`. It is drawn if bit `n` of `drawn` is set. */
static double draw_amount(Drawing *drawing, const Node *node, int n, double drawn)
{
    const double *range = node->numbers + 2 * n;
    return (int)drawn >> n & 1 ? next_uniform(&drawing->generator, range, node->flags) : range[0];
}

static double radians(double degrees) { return degrees * (PI / 180); }

/* Python's `degrees % 360`. */
static double within_a_turn(double degrees)
{
    const double rest = fmod(degrees, 360);
    return rest < 0 ? rest + 360 : fabs(rest);
}

/* Python's `round(value, 15)`, which rounds the exact product and not a rounded one. */
static double to_15_places(double value)
{
    const double product = value * 1e15, error = fma(value, 1e15, -product);
    const int seems_half = product - floor(product) == 0.5 && error != 0;
    return (seems_half ? floor(product) + (error > 0) : nearbyint(product)) / 1e15;
}

typedef struct {
    double angle, shift_x, shift_y, scale, shear_x, shear_y;
} Affine;

/* The two versions of torchvision add the same terms in different orders, which decides ties. */
static void inverse_matrix(Affine affine, const Node *node, double *matrix)
{
    const double turn = radians(affine.angle), slant = radians(affine.shear_y);
    const double tangent = tan(radians(affine.shear_x));
    const double cosine = cos(turn - slant), sine = sin(turn - slant), stretch = cos(slant);
    const double a = cosine / stretch, c = sine / stretch;
    const int is_v2 = node->flags & IS_V2;
    const double b = is_v2 ? -(a * tangent + sin(turn)) : -cosine * tangent / stretch - sin(turn);
    const double d = is_v2 ? cos(turn) - c * tangent : -sine * tangent / stretch + cos(turn);
    const double *centre = node->numbers + 13;
    const double x = centre[0] + affine.shift_x, y = centre[1] + affine.shift_y;
    matrix[0] = d / affine.scale, matrix[1] = -b / affine.scale;
    matrix[3] = -c / affine.scale, matrix[4] = a / affine.scale;
    for (int axis = 0; axis < 2; axis++) {
        double *row = matrix + 3 * axis;
        row[2] = is_v2 ? centre[axis] - row[0] * x - row[1] * y : row[0] * -x + row[1] * -y + centre[axis];
    }
}

static void draw_affine(Drawing *drawing, const Node *node)
{
    double amounts[6];
    for (int n = 0; n < 6; n++)
        amounts[n] = draw_amount(drawing, node, n, node->numbers[12]);
    const Affine affine = {amounts[0], nearbyint(amounts[1]), nearbyint(amounts[2]),
                           amounts[3], amounts[4], amounts[5]};
    inverse_matrix(affine, node, add_operation(drawing, node)->values);
}

static void draw_rotation(Drawing *drawing, const Node *node)
{
    const double angle = draw_amount(drawing, node, 0, node->numbers[12]);
    double *matrix = add_operation(drawing, node)->values;
    if (!(node->flags & IS_PILLOW)) {
        const double turn = node->flags & IS_V2 ? within_a_turn(angle) : angle;
        inverse_matrix((Affine){.angle = -turn, .scale = 1}, node, matrix);
        return;
    }
    const double turn = -radians(within_a_turn(angle)), *centre = node->numbers + 13;
    matrix[0] = matrix[4] = to_15_places(cos(turn));
    matrix[1] = to_15_places(sin(turn)), matrix[3] = -matrix[1];
    matrix[2] = matrix[0] * -centre[0] + matrix[1] * -centre[1] + centre[0];
    matrix[5] = matrix[3] * -centre[0] + matrix[4] * -centre[1] + centre[1];
}

/* The callback solves for the matrix, since its last bits depend on PyTorch's LAPACK. */
static void draw_perspective(Drawing *drawing, const Node *node)
{
    static const int is_far[8] = {0, 0, 1, 0, 1, 1, 0, 1}; /* x and y, clockwise from top left */
    const ptrdiff_t sides[2] = {node->given.size.width, node->given.size.height};
    Py_ssize_t at[8];
    for (int n = 0; n < 8; n++) {
        const ptrdiff_t reach = (ptrdiff_t)node->numbers[n % 2];
        at[n] = next_randint(&drawing->generator, reach) + is_far[n] * (sides[n % 2] - reach);
    }
    if (PyErr_Occurred())
        return;
    PyObject *corners = Py_BuildValue("(nnnnnnnn)", at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]);
    PyObject *solved = call_back(drawing, node, 0, corners);
    double *m = add_operation(drawing, node)->values;
    if (solved)
        PyArg_Parse(solved, "(dddddddd)", m, m + 1, m + 2, m + 3, m + 4, m + 5, m + 6, m + 7);
    Py_XDECREF(solved);
}

/* The tones BRIGHTNESS to HUE have the numbers that ColorJitter gives them. */
static void draw_jitter(Drawing *drawing, const Node *node)
{
    int order[4] = {BRIGHTNESS, CONTRAST, SATURATION, HUE};
    double amounts[4];
    for (int n = 0; n < 3; n++) { /* `torch.randperm(4)` */
        const ptrdiff_t other = n + next_randint(&drawing->generator, 4 - n);
        const int moved = order[n];
        order[n] = order[other], order[other] = moved;
    }
    for (int n = 0; n < 4; n++)
        amounts[n] = draw_amount(drawing, node, n, node->numbers[8]);
    for (int n = 0; n < 4; n++)
        if ((int)node->numbers[8] >> order[n] & 1)
            add_tone(drawing, node, order[n], amounts[order[n]]);
}

static void draw(Drawing *drawing, const Node *node);

/* The callback gives a list of the children to run. */
static void draw_asked(Drawing *drawing, const Node *node)
{
    PyObject *chosen = call_back(drawing, node, 0, NULL);
    const Py_ssize_t count = chosen ? PyList_Size(chosen) : -1;
    if (count >= 0 && count != 1 && !same_form(node->given, node->made))
        refuse("only steps that keep an image's form can be left out or repeated");
    for (Py_ssize_t n = 0; n < count && !PyErr_Occurred(); n++) {
        const Py_ssize_t child = PyLong_AsSsize_t(PyList_GetItem(chosen, n));
        if (0 <= child && child < node->count)
            draw(drawing, node->children[child]);
        else
            refuse("there is no such step");
    }
    Py_XDECREF(chosen);
}

static void draw(Drawing *drawing, const Node *node)
{
    Generator *generator = &drawing->generator;
    switch (node->kind) {
    case NODE_SEQUENCE:
        for (Py_ssize_t n = 0; n < node->count; n++)
            draw(drawing, node->children[n]);
        break;
    case NODE_CHANCE: draw(drawing, node->children[next_rand(generator) < node->numbers[0] ? 0 : 1]); break;
    case NODE_PICK: draw(drawing, node->children[next_randint(generator, node->count)]); break;
    case NODE_ASK: draw_asked(drawing, node); break;
    case NODE_WINDOW: draw_window(drawing, node); break;
    case NODE_RESIZE: draw_resize(drawing, node); break;
    case NODE_ROTATE: draw_rotation(drawing, node); break;
    case NODE_AFFINE: draw_affine(drawing, node); break;
    case NODE_PERSPECTIVE: draw_perspective(drawing, node); break;
    case NODE_BLUR: add_tone(drawing, node, 0, next_uniform(generator, node->numbers, node->flags)); break;
    case NODE_JITTER: draw_jitter(drawing, node); break;
    case NODE_TONE: add_tone(drawing, node, node->mode, node->numbers[0]); break;
    case NODE_ERASE: draw_erase(drawing, node); break;
    default: add_operation(drawing, node);
    }
}
