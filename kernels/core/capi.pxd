from cpython.object cimport PyObject, traverseproc


cdef extern from "capi.h":
    void dg_enable_vectorcall(object instance, void* field)
    void dg_enable_method_calls(object type)
    int dg_open_type(object instance, PyObject** dict_field) except -1
    traverseproc dg_replace_traverse(object type, traverseproc traverse)

    ctypedef struct dg_spares:
        int count

    void dg_keep_spares(dg_spares* spares, object type, void (*recycle)(PyObject*) noexcept)
    bint dg_salvage(dg_spares* spares, PyObject* dying)
    void dg_park(dg_spares* spares, PyObject* empty)
    object dg_reuse(dg_spares* spares)

    Py_ssize_t PyVectorcall_NARGS(size_t flagged_count)
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* keywords)
    object PyMethod_New(object function, object instance)
    PyObject** items_of "PySequence_Fast_ITEMS"(object list_or_tuple)
    Py_ssize_t refcount "Py_REFCNT"(PyObject* instance)
    PyObject* NONE "Py_None"

ctypedef object (*vectorcall_function)(object, PyObject**, size_t, PyObject*)


cdef extern from *:
    """
    static inline PyObject *dg_pack(PyObject **items, Py_ssize_t count) {
        PyObject *tuple = PyTuple_New(count);
        for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
        return tuple;
    }
    """
    tuple pack "dg_pack"(PyObject** items, Py_ssize_t count)
