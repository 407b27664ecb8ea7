/* Makes Cython's `with gil` safe in a thread that outlives the interpreter.
 *
 * A daemon thread may be in a long kernel while Python shuts down. Python stops a thread that asks
 * for the GIL during its shutdown, but crashes if one asks afterwards, while the libraries' exit
 * handlers run. Such a thread waits here for the end of the process.
 */
#ifndef WEIRFLOW_SHUTDOWN_H
#define WEIRFLOW_SHUTDOWN_H

#include <Python.h>
#include <unistd.h>

static inline PyGILState_STATE ensure_gil_or_wait(void) {
    while (!Py_IsInitialized() && !PyGILState_GetThisThreadState()) pause();
    return PyGILState_Ensure();
}

#define PyGILState_Ensure ensure_gil_or_wait

#endif
