/* The parts of CPython's type protocol that Cython has no syntax for. */
#ifndef DG_CAPI_H
#define DG_CAPI_H

#include <Python.h>

/* Lets instances be called with no argument tuple, through the function pointer at `field`. */
static inline void dg_enable_vectorcall(PyObject *instance, void *field) {
    Py_TYPE(instance)->tp_vectorcall_offset = (char *)field - (char *)instance;
    Py_TYPE(instance)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

/* Lets `x.method(...)` pass x as the first argument, with no bound method in between. */
static inline void dg_enable_method_calls(PyObject *type) {
    ((PyTypeObject *)type)->tp_flags |= Py_TPFLAGS_METHOD_DESCRIPTOR;
}

/* Lets users add methods to the class, and attributes to instances, in a dict made on first use. */
static inline int dg_open_type(PyObject *instance, PyObject **dict_field) {
    static PyGetSetDef access = {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL};
    PyTypeObject *type = Py_TYPE(instance);
    type->tp_flags &= ~Py_TPFLAGS_IMMUTABLETYPE;
    type->tp_dictoffset = (char *)dict_field - (char *)instance;
    type->tp_vectorcall = NULL; /* Set from Python 3.14 on, it would pass over an __init__ that is added. */
    PyObject *descriptor = PyDescr_NewGetSet(type, &access);
    int status = descriptor ? PyDict_SetItemString(type->tp_dict, "__dict__", descriptor) : -1;
    Py_XDECREF(descriptor);
    PyType_Modified(type);
    return status;
}

/* Shows the collector references held in C fields. Returns the function to chain to. */
static inline traverseproc dg_replace_traverse(PyObject *type, traverseproc traverse) {
    traverseproc previous = ((PyTypeObject *)type)->tp_traverse;
    ((PyTypeObject *)type)->tp_traverse = traverse;
    return previous;
}

/* Spare instances of one type, for the four objects that every op makes. A spare keeps a reference
 * count of one and empty fields, so reuse skips the zeroing and the set-up that Cython's free lists do. */
#ifndef DG_SPARES /* The sanitized build keeps none. */
#define DG_SPARES 1024
#endif

typedef struct {
    PyTypeObject *type;
    destructor destroy;
    int count;
    PyObject *items[DG_SPARES];
} dg_spares;

static inline void dg_keep_spares(dg_spares *spares, PyObject *type, destructor recycle) {
    spares->type = (PyTypeObject *)type;
    spares->destroy = spares->type->tp_dealloc;
    spares->type->tp_dealloc = recycle;
}

/* Takes over a dying instance, for the caller to empty and then park. Otherwise destroys it. */
static inline int dg_salvage(dg_spares *spares, PyObject *dying) {
    PyTypeObject *type = Py_TYPE(dying);
    Py_ssize_t weak_list = type->tp_weaklistoffset;
    int is_watched = type == spares->type && weak_list && *(void **)((char *)dying + weak_list);
    if (type != spares->type || is_watched || spares->count == DG_SPARES) {
        spares->destroy(dying);
        return 0;
    }
    if (PyType_IS_GC(type)) PyObject_GC_UnTrack(dying);
    Py_SET_REFCNT(dying, 1);
    return 1;
}

static inline void dg_park(dg_spares *spares, PyObject *empty) {
    if (spares->count < DG_SPARES)
        spares->items[spares->count++] = empty;
    else
        Py_DECREF(empty); /* Emptying it filled the list. */
}

static inline PyObject *dg_reuse(dg_spares *spares) {
    PyObject *spare = spares->items[--spares->count];
    if (PyType_IS_GC(spares->type)) PyObject_GC_Track(spare);
    return spare;
}

#endif
