/* The capsules of Arrow's PyCapsule interface. */

#include <stdlib.h>

#include "native.h"
#include "third_party/arrow/c_interface.h"

static void free_schema(PyObject* capsule) {
  struct ArrowSchema* schema = PyCapsule_GetPointer(capsule, "arrow_schema");
  if (schema->release != NULL) schema->release(schema);
  free(schema);
}

static void free_array(PyObject* capsule) {
  struct ArrowArray* array = PyCapsule_GetPointer(capsule, "arrow_array");
  if (array->release != NULL) array->release(array);
  free(array);
}

static PyObject* new_capsule(size_t size, const char* name, PyCapsule_Destructor destructor) {
  void* blank = calloc(1, size);
  if (blank == NULL) return PyErr_NoMemory();
  PyObject* capsule = PyCapsule_New(blank, name, destructor);
  if (capsule == NULL) free(blank);
  return capsule;
}

PyObject* blank_arrow_capsules(PyObject* self, PyObject* unused) {
  (void)self;
  (void)unused;
  PyObject* schema = new_capsule(sizeof(struct ArrowSchema), "arrow_schema", free_schema);
  if (schema == NULL) return NULL;
  return Py_BuildValue("(NN)", schema,
                       new_capsule(sizeof(struct ArrowArray), "arrow_array", free_array));
}

PyObject* is_capsule(PyObject* self, PyObject* args) {
  (void)self;
  PyObject* object = NULL;
  const char* name = NULL;
  if (!PyArg_ParseTuple(args, "Os", &object, &name)) return NULL;
  return PyBool_FromLong(PyCapsule_IsValid(object, name));
}
