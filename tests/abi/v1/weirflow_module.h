/* Turns a table of kernels into a Python module with one capsule for each.
 *
 *     static const wf_kernel scale = WF_KERNEL(prepare, run);
 *     WF_MODULE(_native, WF_EXPORT(scale))
 *
 * Include it before any other header. It needs only Python's limited API.
 */
#ifndef WEIRFLOW_MODULE_H
#define WEIRFLOW_MODULE_H

#include <Python.h>

#include "weirflow.h"

typedef struct wf_export {
    const char *name;
    const wf_kernel *kernel;
} wf_export;

static inline PyObject *wf_create_module(PyModuleDef *definition, const wf_export *exports) {
    PyObject *module = PyModule_Create(definition);
    for (; module && exports->name; exports++) {
        PyObject *capsule = PyCapsule_New((void *)exports->kernel, WF_KERNEL_CAPSULE, NULL);
        if (PyModule_AddObjectRef(module, exports->name, capsule) < 0) Py_CLEAR(module);
        Py_XDECREF(capsule);
    }
    return module;
}

#define WF_EXPORT(kernel) {#kernel, &(kernel)}

#define WF_MODULE(name, ...)                                                            \
    PyMODINIT_FUNC PyInit_##name(void) {                                                \
        static const wf_export exports[] = {__VA_ARGS__, {NULL, NULL}};                 \
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, #name, NULL, -1, NULL}; \
        return wf_create_module(&definition, exports);                                  \
    }

#endif
