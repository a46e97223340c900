/* `dataset[i]` without a Python frame: the twin of `PlainIndexed` in _api/lookup.py. */

#include <Python.h>
#include <structmember.h>

typedef struct {
    PyObject_HEAD
    PyObject *row_at, *image_at, *label_at;
} Indexed;

static PyObject *numpy_integer;

/* Asked as a sequence, NumPy skips working out what kind of index it has been given. */
static PyObject *pair_at(const Indexed *dataset, Py_ssize_t row)
{
    if (!dataset->row_at || !dataset->image_at || !dataset->label_at)
        return PyErr_Format(PyExc_AttributeError, "the dataset's __init__ has not been called");
    if (dataset->row_at != Py_None) {
        PyObject *chosen = PySequence_GetItem(dataset->row_at, row);
        row = chosen ? PyLong_AsSsize_t(chosen) : -1;
        Py_XDECREF(chosen);
    }
    PyObject *image = row < 0 ? NULL : PySequence_GetItem(dataset->image_at, row);
    PyObject *label = image ? PySequence_GetItem(dataset->label_at, row) : NULL;
    PyObject *pair = label ? PyTuple_Pack(2, image, label) : NULL;
    Py_XDECREF(image), Py_XDECREF(label);
    return pair;
}

static PyObject *subscript(PyObject *self, PyObject *key)
{
    if (PyLong_CheckExact(key) || PyObject_TypeCheck(key, (PyTypeObject *)numpy_integer)) {
        const Py_ssize_t row = PyNumber_AsSsize_t(key, NULL);
        /* A sequence would wrap a negative row around twice. */
        PyObject *pair = row < 0 ? NULL : pair_at((Indexed *)self, row);
        if (pair || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_IndexError)))
            return pair;
        PyErr_Clear();
    }
    return PyObject_CallMethod(self, "_read", "(O)", key);
}

/* With this, a dataset is a sequence to `reversed` and its like, as a Python class would be. */
static PyObject *item(PyObject *self, Py_ssize_t index)
{
    return PyObject_CallMethod(self, "_read", "(n)", index);
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    const Indexed *dataset = (Indexed *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(dataset->row_at);
    Py_VISIT(dataset->image_at);
    Py_VISIT(dataset->label_at);
    return 0;
}

static void deallocate(PyObject *self)
{
    const Indexed *dataset = (Indexed *)self;
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(dataset->row_at), Py_XDECREF(dataset->image_at), Py_XDECREF(dataset->label_at);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static int add_indexed(PyObject *module)
{
    static PyMemberDef members[] = {
        {"_row_at", T_OBJECT_EX, offsetof(Indexed, row_at), 0, NULL},
        {"_image_at", T_OBJECT_EX, offsetof(Indexed, image_at), 0, NULL},
        {"_label_at", T_OBJECT_EX, offsetof(Indexed, label_at), 0, NULL},
        {NULL, 0, 0, 0, NULL},
    };
    PyType_Slot slots[] = {{Py_mp_subscript, subscript}, {Py_sq_item, item},
                           {Py_tp_traverse, traverse},   {Py_tp_dealloc, deallocate},
                           {Py_tp_members, members},     {0, NULL}};
    PyType_Spec spec = {"mnist_store._kernel.native.Indexed", sizeof(Indexed), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
    PyObject *numpy = PyImport_ImportModule("numpy");
    numpy_integer = numpy ? PyObject_GetAttrString(numpy, "integer") : NULL;
    PyObject *type = numpy_integer ? PyType_FromSpec(&spec) : NULL;
    const int status = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(numpy), Py_XDECREF(type);
    return status;
}
