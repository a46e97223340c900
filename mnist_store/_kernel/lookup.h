/* `dataset[i]` without a Python frame: the twin of `PlainIndexed` in _dataset/lookup.py. */

#include <Python.h>
#include <structmember.h>

typedef struct {
    PyObject_HEAD
    PyObject *row_at, *image_at, *label_at;
} Indexed;

static PyObject *numpy_integer;

static PyObject *pair_at(const Indexed *own, PyObject *key)
{
    if (!own->row_at || !own->image_at || !own->label_at)
        return PyErr_Format(PyExc_AttributeError, "the dataset's __init__ has not been called");
    PyObject *row = own->row_at == Py_None ? Py_NewRef(key) : PyObject_GetItem(own->row_at, key);
    PyObject *image = row ? PyObject_GetItem(own->image_at, row) : NULL;
    PyObject *label = image ? PyObject_GetItem(own->label_at, row) : NULL;
    PyObject *pair = label ? PyTuple_Pack(2, image, label) : NULL;
    Py_XDECREF(row), Py_XDECREF(image), Py_XDECREF(label);
    return pair;
}

static PyObject *subscript(PyObject *self, PyObject *key)
{
    if (PyLong_CheckExact(key) || PyObject_TypeCheck(key, (PyTypeObject *)numpy_integer)) {
        PyObject *pair = pair_at((Indexed *)self, key);
        if (pair || !(PyErr_ExceptionMatches(PyExc_IndexError) ||
                      PyErr_ExceptionMatches(PyExc_OverflowError)))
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
    const Indexed *own = (Indexed *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(own->row_at);
    Py_VISIT(own->image_at);
    Py_VISIT(own->label_at);
    return 0;
}

static void deallocate(PyObject *self)
{
    const Indexed *own = (Indexed *)self;
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(own->row_at), Py_XDECREF(own->image_at), Py_XDECREF(own->label_at);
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
