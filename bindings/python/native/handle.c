/* The base of every class that wraps a C handle. One thread may close a handle while another is in
 * a call with it: the pointer is released when the last user is done. */

#include "native.h"

static PyTypeObject* handle_type = NULL;

static void release_tensor(void* pointer) { sw_tensor_release(pointer); }
static void release_value(void* pointer) { sw_value_release(pointer); }

HandleType raw_tensor_type = {"sw_tensor", release_tensor, NULL, NULL};
HandleType raw_value_type = {"sw_value", release_value, NULL, NULL};

int find_class(HandleType* type) {
  if (type->cls != NULL) return 0;
  /* The pair is never released, so its items last as long as the process. */
  PyObject* pair = call_hook("class_of", "(s)", type->name);
  return pair != NULL && PyArg_ParseTuple(pair, "OO", &type->cls, &type->adopt) ? 0 : -1;
}

static void release_if_unused(Handle* handle) {
  if (!handle->closed || handle->users > 0) return;
  void* pointer = handle->pointer;
  Handle* owner = handle->owner;
  handle->pointer = NULL;
  handle->owner = NULL;
  /* Releasing may join threads that call Python. At exit those never come back. */
  if (pointer != NULL && handle->release != NULL && !is_exiting()) {
    const ReleaseFn release = handle->release;
    enter_library();
    PyThreadState* state = PyEval_SaveThread();
    release(pointer);
    PyEval_RestoreThread(state);
    leave_library();
  }
  if (owner != NULL) end_use(owner);
}

int begin_use(Handle* handle) {
  if (handle->closed || handle->pointer == NULL) {
    Py_XDECREF(call_hook("raise_closed", "(O)", handle));
    return -1;
  }
  ++handle->users;
  Py_INCREF((PyObject*)handle);
  return 0;
}

void end_use(Handle* handle) {
  --handle->users;
  release_if_unused(handle);
  Py_DECREF((PyObject*)handle);
}

PyObject* new_handle(PyObject* cls, void* pointer, ReleaseFn release, Handle* owner) {
  if (pointer == NULL) Py_RETURN_NONE;
  Handle* handle = (Handle*)PyType_GenericAlloc((PyTypeObject*)cls, 0);
  if (handle == NULL) {
    if (release != NULL) release(pointer);
    return NULL;
  }
  handle->pointer = pointer;
  handle->release = release;
  if (owner != NULL) {
    ++owner->users;
    handle->owner = (Handle*)Py_NewRef((PyObject*)owner);
  }
  return (PyObject*)handle;
}

static PyObject* close_handle(PyObject* self, PyObject* unused) {
  (void)unused;
  ((Handle*)self)->closed = 1;
  release_if_unused((Handle*)self);
  Py_RETURN_NONE;
}

static void free_handle(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_DECREF(close_handle(self, NULL));
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF((PyObject*)type);
}

static PyObject* take(PyObject* self, PyObject* other) {
  Handle* to = (Handle*)self;
  Handle* from = (Handle*)other;
  if (!PyObject_TypeCheck(other, handle_type) || from->users > 0 || to->pointer != NULL) {
    return PyErr_Format(PyExc_TypeError, "only an empty handle can take over an unused one");
  }
  to->pointer = from->pointer;
  to->release = from->release;
  to->owner = from->owner;
  from->pointer = NULL;
  from->owner = NULL;
  Py_RETURN_NONE;
}

static PyObject* detach(PyObject* self, PyObject* unused) {
  (void)unused;
  Handle* handle = (Handle*)self;
  handle->release = NULL;
  handle->closed = 1;
  return PyLong_FromVoidPtr(handle->pointer);
}

static PyObject* get_address(PyObject* self, void* unused) {
  (void)unused;
  const Handle* handle = (Handle*)self;
  return PyLong_FromVoidPtr(handle->closed ? NULL : handle->pointer);
}

static PyObject* borrow(PyObject* cls, PyObject* address) {
  void* pointer = PyLong_AsVoidPtr(address);
  return PyErr_Occurred() ? NULL : new_handle(cls, pointer, NULL, NULL);
}

static PyMethodDef methods[] = {
    {"_borrow", borrow, METH_O | METH_CLASS, NULL},
    {"_detach", detach, METH_NOARGS, NULL},
    {"_release", close_handle, METH_NOARGS, NULL},
    {"_take", take, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef properties[] = {
    {"_address", get_address, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

int init_handles(PyObject* module) {
  PyType_Slot slots[] = {
      {Py_tp_new, (void*)PyType_GenericNew},
      {Py_tp_dealloc, (void*)free_handle},
      {Py_tp_methods, methods},
      {Py_tp_getset, properties},
      {0, NULL},
  };
  PyType_Spec spec = {"shardwise._native.Handle", sizeof(Handle), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  handle_type = (PyTypeObject*)PyType_FromSpec(&spec);
  return handle_type == NULL ? -1 : PyModule_AddObjectRef(module, "Handle", (PyObject*)handle_type);
}
