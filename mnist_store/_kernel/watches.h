/* is_unchanged(watches): whether a script has left some objects as they were.
 *
 * It is asked for every image, which in Python would cost more than transforming one. `watches`
 * is four lists of tuples, which _torch/watches.py fills. */

/* `expected` is the dict's size, and then keys and their values in turn. */
static int dict_holds(PyObject *dict, PyObject *expected)
{
    const Py_ssize_t count = PyTuple_Size(expected);
    if (count < 1 || PyDict_Size(dict) != PyLong_AsSsize_t(PyTuple_GetItem(expected, 0)))
        return 0;
    for (Py_ssize_t n = 1; n + 1 < count; n += 2)
        if (PyDict_GetItemWithError(dict, PyTuple_GetItem(expected, n)) != PyTuple_GetItem(expected, n + 1))
            return 0;
    return 1;
}

static int list_holds(PyObject *list, PyObject *items)
{
    const Py_ssize_t count = PyTuple_Size(items);
    if (!PyList_Check(list) || PyList_Size(list) != count)
        return 0;
    for (Py_ssize_t n = 0; n < count; n++)
        if (PyList_GetItem(list, n) != PyTuple_GetItem(items, n))
            return 0;
    return 1;
}

/* `expected` is the attribute's name and its value. */
static int attribute_is(PyObject *owner, PyObject *expected)
{
    PyObject *name = PyTuple_GetItem(expected, 0);
    PyObject *value = name ? PyObject_GetAttr(owner, name) : NULL;
    const int is_same = value && value == PyTuple_GetItem(expected, 1);
    Py_XDECREF(value);
    return is_same;
}

static int call_gives(PyObject *function, PyObject *expected)
{
    PyObject *value = PyObject_CallNoArgs(function);
    const int is_equal = value && PyObject_RichCompareBool(value, expected, Py_EQ) == 1;
    Py_XDECREF(value);
    return is_equal;
}

static PyObject *is_unchanged(PyObject *Py_UNUSED(module), PyObject *watches)
{
    int (*const tests[])(PyObject *, PyObject *) = {dict_holds, list_holds, attribute_is, call_gives};
    int holds = 1;
    for (Py_ssize_t kind = 0; holds && kind < 4; kind++) {
        PyObject *list = PyTuple_GetItem(watches, kind);
        const Py_ssize_t count = list ? PyList_Size(list) : 0;
        for (Py_ssize_t n = 0; holds && n < count; n++) {
            PyObject *watch = PyList_GetItem(list, n), *expected = watch ? PyTuple_GetItem(watch, 1) : NULL;
            holds = expected && tests[kind](PyTuple_GetItem(watch, 0), expected);
        }
    }
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_AttributeError))
        return NULL;
    PyErr_Clear();
    return PyBool_FromLong(holds);
}
