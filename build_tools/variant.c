/* The module dygrad.kernels.variant. It is compiled, not generated Python, so that it is replaced
 * together with the other extensions and is right in an editable install too. */
#include <Python.h>

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "dygrad.kernels.variant",
    .m_doc = "Which variant was built.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit_variant(void) {
    PyObject *module = PyModule_Create(&definition);
    PyObject *value = DG_INFERENCE_ONLY ? Py_True : Py_False;
    if (module && PyModule_AddObjectRef(module, "INFERENCE_ONLY", value) < 0) Py_CLEAR(module);
    return module;
}
