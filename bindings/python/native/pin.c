/* The library may drop an array or a callable on any thread, under its own locks. Taking the
 * interpreter's lock there could deadlock, so the reference is queued instead, and dropped when a
 * thread next returns from the library, or by the main thread, whichever is first. */

#include "native.h"

static Pin* queue = NULL;
static int exiting = 0;
static int drain_requested = 0;
static __thread int calls_in_progress = 0;

static void drain(void) {
  if (__atomic_load_n(&queue, __ATOMIC_RELAXED) == NULL) return;
  Pin* pinned = __atomic_exchange_n(&queue, NULL, __ATOMIC_SEQ_CST);
  while (pinned != NULL) {
    Pin* next = pinned->next;
    Py_DECREF(pinned->object);
    PyMem_Free(pinned);
    pinned = next;
  }
}

static int drain_on_main_thread(void* unused) {
  (void)unused;
  __atomic_store_n(&drain_requested, 0, __ATOMIC_SEQ_CST);
  drain();
  return 0;
}

Pin* pin(PyObject* object) {
  Pin* pinned = PyMem_Malloc(sizeof(Pin));
  if (pinned == NULL) return (Pin*)PyErr_NoMemory();
  pinned->object = Py_NewRef(object);
  return pinned;
}

void unpin(void* pinned) {
  Pin* node = pinned;
  node->next = __atomic_load_n(&queue, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(&queue, &node->next, node, 1, __ATOMIC_SEQ_CST,
                                      __ATOMIC_RELAXED)) {
  }
  if (calls_in_progress > 0 || is_exiting()) return;
  if (!__atomic_exchange_n(&drain_requested, 1, __ATOMIC_SEQ_CST) &&
      Py_AddPendingCall(drain_on_main_thread, NULL) < 0) {
    __atomic_store_n(&drain_requested, 0, __ATOMIC_SEQ_CST);
  }
}

void enter_library(void) { ++calls_in_progress; }

void leave_library(void) {
  drain();
  --calls_in_progress;
}

int is_exiting(void) { return __atomic_load_n(&exiting, __ATOMIC_ACQUIRE); }

void begin_exit(void) { __atomic_store_n(&exiting, 1, __ATOMIC_RELEASE); }
