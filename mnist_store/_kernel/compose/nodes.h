/* A torchvision transform as a tree of nodes, made by _torch/steps for images of one form.
 *
 * An image goes through two phases. draws.h walks the tree with PyTorch's generator, and lists the
 * operations that the image gets. operations.h then applies those, without the interpreter's lock.
 * There is no NumPy twin: the specification, the oracle and the fallback are torchvision itself. */

#define NODE "mnist_store node"
#define MOST_NUMBERS 16
#define MOST_NODE_SIDE 4096
#define MOST_NODE_DEPTH 64

/* _torch/steps/nodes.py has the same list, and says what each kind's numbers are. */
enum { NODE_SEQUENCE, NODE_CHANCE, NODE_PICK, NODE_ASK, NODE_WINDOW, NODE_RESIZE, NODE_ROTATE,
       NODE_AFFINE, NODE_PERSPECTIVE, NODE_BLUR, NODE_GREY, NODE_FLOATS, NODE_JITTER, NODE_TONE,
       NODE_ERASE, NODE_NORMALIZE };
enum { FILTER_NEAREST, FILTER_NEAREST_EXACT, FILTER_BILINEAR, FILTER_BICUBIC, FILTER_LANCZOS };
enum { IS_PILLOW = 1, IS_V2 = 2, IS_MASKED = 4, IS_ANTIALIASED = 8, FUSES_GRID = 16,
       EXCLUDES_HIGH = 32, HAS_SHORT_WEIGHTS = 64, MAY_GO_DOWN_FIRST = 128 };

/* Of an image in planes. */
typedef struct {
    Size size;
    ptrdiff_t channels;
    int is_float;
} Form;

typedef struct Node {
    int kind, mode, flags, depth;
    Form given, made;
    Size largest; /* of anything that it or its children read or write */
    double numbers[MOST_NUMBERS];
    float fill[3];
    PyObject *callbacks, *held; /* tuples; the second keeps the children alive */
    Py_ssize_t count;
    const struct Node *children[];
} Node;

/* What one image drew at one node. */
typedef struct {
    const Node *node;
    int tone;
    double values[8];
    const float *noise;
} Operation;

INLINE ptrdiff_t area_of(Size size) { return size.height * size.width; }
INLINE ptrdiff_t values_of(Form form) { return area_of(form.size) * form.channels; }
INLINE size_t bytes_of(Form form) { return (size_t)values_of(form) * (form.is_float ? 4 : 1); }
INLINE int same_size(Size a, Size b) { return a.height == b.height && a.width == b.width; }

static int same_form(Form a, Form b)
{
    return same_size(a.size, b.size) && a.channels == b.channels && a.is_float == b.is_float;
}

static int is_form(Form form)
{
    return 0 < form.size.height && form.size.height <= MOST_NODE_SIDE && 0 < form.size.width &&
           form.size.width <= MOST_NODE_SIDE && (form.channels == 1 || form.channels == 3);
}

static int children_fit(const Node *node)
{
    Form form = node->given;
    for (Py_ssize_t n = 0; n < node->count; n++) {
        const Node *child = node->children[n];
        if (!same_form(child->given, form))
            return 0;
        if (node->kind == NODE_SEQUENCE)
            form = child->made;
        else if (!same_form(child->made, node->made))
            return 0;
    }
    if (node->kind == NODE_SEQUENCE)
        return same_form(form, node->made);
    return node->kind == NODE_CHANCE ? node->count == 2 : node->count > 0;
}

static int is_odd_up_to(double number, ptrdiff_t most)
{
    return 1 <= number && number <= (double)most && (ptrdiff_t)number % 2;
}

/* Whether no operation of this node can leave its images. Draws are clamped where they are used. */
static int node_fits(const Node *node)
{
    const Form given = node->given, made = node->made;
    if (!is_form(given) || !is_form(made) || node->depth > MOST_NODE_DEPTH || node->mode < 0)
        return 0;
    for (int n = 0; n < MOST_NUMBERS; n++)
        if (!(fabs(node->numbers[n]) <= 1 << 24))
            return 0;
    for (int n = 0; n < 3 && !given.is_float; n++)
        if (!(0 <= node->fill[n] && node->fill[n] <= 255))
            return 0;
    if (node->kind <= NODE_ASK)
        return node->kind >= 0 && children_fit(node);
    const int may_resize = node->kind == NODE_WINDOW || node->kind == NODE_RESIZE;
    if ((!may_resize && !same_size(given.size, made.size)) ||
        (node->kind != NODE_GREY && given.channels != made.channels) ||
        (node->kind != NODE_FLOATS && given.is_float != made.is_float) ||
        (node->flags & IS_PILLOW && given.is_float))
        return 0;
    switch (node->kind) {
    case NODE_WINDOW: return node->mode <= SYMMETRIC;
    case NODE_RESIZE: return node->mode <= FILTER_LANCZOS;
    case NODE_BLUR:
        return is_odd_up_to(node->numbers[2], 2 * given.size.width) &&
               is_odd_up_to(node->numbers[3], 2 * given.size.height);
    case NODE_FLOATS: return !given.is_float && made.is_float;
    case NODE_NORMALIZE: return given.is_float;
    case NODE_TONE: return !given.is_float || (node->mode != POSTERIZE && node->mode != EQUALIZE);
    default: return node->kind < NODE_NORMALIZE;
    }
}

static void free_node(PyObject *capsule)
{
    Node *node = PyCapsule_GetPointer(capsule, NODE);
    Py_DECREF(node->callbacks), Py_DECREF(node->held);
    free(node);
}

static void adopt_children(Node *node)
{
    node->largest.height = MAX(node->given.size.height, node->made.size.height);
    node->largest.width = MAX(node->given.size.width, node->made.size.width);
    for (Py_ssize_t n = 0; n < node->count; n++) {
        const Node *child = PyCapsule_GetPointer(PyTuple_GetItem(node->held, n), NODE);
        if (!child)
            return;
        node->children[n] = child;
        node->depth = MAX(node->depth, child->depth + 1);
        node->largest.height = MAX(node->largest.height, child->largest.height);
        node->largest.width = MAX(node->largest.width, child->largest.width);
    }
}

static int read_form(PyObject *tuple, void *address)
{
    Form *form = address;
    Py_ssize_t channels, height, width;
    if (!PyArg_Parse(tuple, "(nnnp)", &channels, &height, &width, &form->is_float))
        return 0;
    form->channels = channels, form->size = (Size){height, width};
    return 1;
}

/* node(kind, mode, flags, given, made, numbers, fill, children, callbacks) */
static PyObject *make_node(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Node head = {0};
    PyObject *numbers;
    if (!PyArg_ParseTuple(arguments, "iiiO&O&O!(fff)O!O!", &head.kind, &head.mode, &head.flags,
                          read_form, &head.given, read_form, &head.made, &PyTuple_Type, &numbers,
                          head.fill, head.fill + 1, head.fill + 2, &PyTuple_Type, &head.held,
                          &PyTuple_Type, &head.callbacks))
        return NULL;
    if (PyTuple_Size(numbers) > MOST_NUMBERS)
        return refuse("a node has too many numbers");
    for (Py_ssize_t n = 0; n < PyTuple_Size(numbers); n++)
        head.numbers[n] = PyFloat_AsDouble(PyTuple_GetItem(numbers, n));
    head.count = PyTuple_Size(head.held);
    Node *node = malloc(sizeof head + (size_t)head.count * sizeof(Node *));
    if (!node)
        return PyErr_NoMemory();
    memcpy(node, &head, sizeof head);
    adopt_children(node);
    if (!PyErr_Occurred() && !node_fits(node))
        refuse("a step does not fit its images");
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(node, NODE, free_node);
    if (capsule)
        Py_INCREF(node->callbacks), Py_INCREF(node->held);
    else
        free(node);
    return capsule;
}
