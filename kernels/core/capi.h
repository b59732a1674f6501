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

#endif
