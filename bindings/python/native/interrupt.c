/* Ctrl-C during the library's waits that have no timeout.
 *
 * No Python runs inside the wait, since a handler might use the very variable that is waiting. The
 * signal stays pending, and becomes a KeyboardInterrupt as the call returns. A program's own
 * handler need not raise anything, so for it the call is left to finish. */

#include <signal.h>

#include "native.h"

static PyObject* get_handler = NULL;
static PyObject* default_handler = NULL;

static uint8_t is_interrupted(void* unused) {
  (void)unused;
  if (is_exiting()) return 0;
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject* handler = PyObject_CallFunction(get_handler, "i", SIGINT);
  if (handler == NULL) PyErr_Clear();
  const uint8_t interrupted = handler == default_handler && PyOS_InterruptOccurred();
  if (interrupted) PyErr_SetInterrupt();
  Py_XDECREF(handler);
  PyGILState_Release(state);
  return interrupted;
}

static int install_on_main_thread(void* unused) {
  (void)unused;
  sw_set_interrupt_check(is_interrupted, NULL);
  return 0;
}

int init_interrupts(void) {
  /* The functions of `signal` are these, wrapped in Python. */
  PyObject* module = PyImport_ImportModule("_signal");
  if (module == NULL) return -1;
  get_handler = PyObject_GetAttrString(module, "getsignal");
  if (get_handler != NULL) default_handler = PyObject_GetAttrString(module, "default_int_handler");
  Py_DECREF(module);
  if (default_handler == NULL) return -1;
  Py_AddPendingCall(install_on_main_thread, NULL);
  return 0;
}
