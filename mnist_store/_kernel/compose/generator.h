/* PyTorch's CPU generator, a Mersenne Twister, and the way its functions turn words into numbers.
 *
 * The state is borrowed with `get_state` when the first word is needed, and given back with
 * `set_state`. A transform that draws nothing never touches it. */

#define TWISTER_WORDS 624
#define TWISTER_REACH 397
#define STATE_BYTES 5056

/* How the tensor from `get_state` begins. */
typedef struct {
    uint64_t seed;
    int32_t left, is_seeded;
    uint64_t next, words[TWISTER_WORDS];
} Twister;

typedef struct {
    PyObject *generator, *state;
    Twister *twister; /* in `state`, while that is borrowed */
} Generator;

static PyObject *name_get_state, *name_set_state, *name_data_ptr, *name_nbytes;

static int intern_names(PyObject *Py_UNUSED(module))
{
    name_get_state = PyUnicode_InternFromString("get_state");
    name_set_state = PyUnicode_InternFromString("set_state");
    name_data_ptr = PyUnicode_InternFromString("data_ptr");
    name_nbytes = PyUnicode_InternFromString("nbytes");
    return PyErr_Occurred() ? -1 : 0;
}

/* The memory of a contiguous tensor on the CPU, which must have just so many bytes. */
static void *tensor_memory(PyObject *tensor, size_t nbytes)
{
    PyObject *size = PyObject_GetAttr(tensor, name_nbytes);
    PyObject *address = size ? PyObject_CallMethodObjArgs(tensor, name_data_ptr, NULL) : NULL;
    void *memory = address && PyLong_AsSize_t(size) == nbytes ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(size), Py_XDECREF(address);
    if (!memory && !PyErr_Occurred())
        refuse("a tensor has not the size that is due");
    return memory;
}

static void borrow_state(Generator *generator)
{
    Py_CLEAR(generator->state);
    generator->state = PyObject_CallMethodObjArgs(generator->generator, name_get_state, NULL);
    generator->twister = generator->state ? tensor_memory(generator->state, STATE_BYTES) : NULL;
}

static void return_state(Generator *generator)
{
    if (generator->twister && !PyErr_Occurred())
        Py_XDECREF(PyObject_CallMethodObjArgs(generator->generator, name_set_state, generator->state, NULL));
    generator->twister = NULL;
    Py_CLEAR(generator->state);
}

static void twist(Twister *twister)
{
    uint64_t *words = twister->words;
    for (int n = 0; n < TWISTER_WORDS; n++) {
        const int next = n + 1 < TWISTER_WORDS ? n + 1 : 0;
        const int far = n + TWISTER_REACH - (n + TWISTER_REACH < TWISTER_WORDS ? 0 : TWISTER_WORDS);
        const uint64_t joined = (words[n] & 0x80000000u) | (words[next] & 0x7FFFFFFFu);
        words[n] = words[far] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DFu;
    }
    twister->left = TWISTER_WORDS, twister->next = 0;
}

/* After an error, which the caller finds with PyErr_Occurred, every word is 0. */
static uint32_t next_word(Generator *generator)
{
    if (!generator->twister && !PyErr_Occurred())
        borrow_state(generator);
    Twister *twister = generator->twister;
    if (!twister)
        return 0;
    if (--twister->left <= 0 || twister->next >= TWISTER_WORDS)
        twist(twister);
    uint32_t word = (uint32_t)twister->words[twister->next++];
    word ^= word >> 11;
    word ^= word << 7 & 0x9D2C5680u;
    word ^= word << 15 & 0xEFC60000u;
    return word ^ word >> 18;
}

/* `torch.rand(1)`, times 2^24. */
static uint32_t next_rand(Generator *generator) { return next_word(generator) & 0xFFFFFF; }

/* `torch.randint(count, (1,))`, which takes a word even for a count of 1. */
static ptrdiff_t next_randint(Generator *generator, ptrdiff_t count)
{
    return (ptrdiff_t)(next_word(generator) % (uint32_t)MAX(count, 1));
}

/* `torch.empty(1).uniform_(range[0], range[1])` */
static float next_uniform(Generator *generator, const double *range, int flags)
{
    const float low = (float)range[0], high = (float)range[1];
    const float value = fmaf((float)next_rand(generator) / (1 << 24), high - low, low);
    return flags & EXCLUDES_HIGH && value == high ? low : value;
}
