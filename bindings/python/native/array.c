/* NumPy arrays and DLPack capsules to and from tensors, without copying. */

#include "native.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <dlpack/dlpack.h>
#include <numpy/arrayobject.h>

/* Both directions of the dtype table, filled from the hooks as dtypes are met. */
enum { KNOWN_TYPE_NUMBERS = 512, KNOWN_DTYPES = 64 };
static sw_dtype dtypes[KNOWN_TYPE_NUMBERS];
static PyObject* descriptors[KNOWN_DTYPES];

int init_arrays(void) { return _import_array(); }

int is_plain_array(PyObject* object) { return PyArray_CheckExact(object); }

/* Returns 0 on failure. */
static sw_dtype dtype_of(PyArrayObject* array) {
  const int number = PyArray_TYPE(array);
  const int cached = number >= 0 && number < KNOWN_TYPE_NUMBERS;
  if (cached && dtypes[number] != 0) return dtypes[number];
  PyObject* result = call_hook("dtype_number", "(O)", PyArray_DESCR(array));
  if (result == NULL) return 0;
  const sw_dtype dtype = (sw_dtype)PyLong_AsLong(result);
  Py_DECREF(result);
  if (cached) dtypes[number] = dtype;
  return dtype;
}

static sw_tensor* borrow_array(PyArrayObject* array) {
  const sw_dtype dtype = dtype_of(array);
  Pin* pinned = dtype == 0 ? NULL : pin((PyObject*)array);
  if (pinned == NULL) return NULL;
  sw_tensor* tensor = NULL;
  raise_error(sw_tensor_wrap(dtype, PyArray_DIMS(array), (size_t)PyArray_NDIM(array),
                             PyArray_STRIDES(array), PyArray_DATA(array),
                             !PyArray_ISWRITEABLE(array), pinned, unpin, &tensor));
  return tensor;
}

sw_tensor* tensor_from_object(PyObject* object) {
  if (is_plain_array(object) && PyArray_ISNOTSWAPPED((PyArrayObject*)object)) {
    return borrow_array((PyArrayObject*)object);
  }
  PyObject* array = call_hook("as_array", "(O)", object);
  if (array == NULL) return NULL;
  sw_tensor* tensor = borrow_array((PyArrayObject*)array);
  Py_DECREF(array);
  return tensor;
}

static void release_base(PyObject* capsule) {
  enter_library();
  sw_tensor_release(PyCapsule_GetPointer(capsule, NULL));
  leave_library();
}

static PyObject* view_of(const sw_tensor* tensor) {
  const sw_dtype dtype = sw_tensor_dtype(tensor);
  if (descriptors[dtype] == NULL) descriptors[dtype] = call_hook("numpy_dtype", "(i)", dtype);
  if (descriptors[dtype] == NULL) return NULL;
  return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr*)Py_NewRef(descriptors[dtype]),
                              (int)sw_tensor_rank(tensor), sw_tensor_shape(tensor),
                              sw_tensor_byte_strides(tensor), sw_tensor_data(tensor),
                              sw_tensor_is_read_only(tensor) ? 0 : NPY_ARRAY_WRITEABLE, NULL);
}

PyObject* array_from_tensor(sw_tensor* tensor) {
  if (tensor == NULL) Py_RETURN_NONE;
  PyObject* base = PyCapsule_New(tensor, NULL, release_base);
  if (base == NULL) {
    sw_tensor_release(tensor);
    return NULL;
  }
  PyObject* array = view_of(tensor);
  if (array == NULL) {
    Py_DECREF(base);
  } else if (PyArray_SetBaseObject((PyArrayObject*)array, base) < 0) {
    Py_CLEAR(array);
  }
  return array;
}

PyObject* array_from_borrowed(const sw_tensor* tensor) {
  sw_tensor* shared = NULL;
  if (tensor != NULL && raise_error(sw_tensor_share(tensor, &shared)) < 0) return NULL;
  return array_from_tensor(shared);
}

/* DLPack's protocol: a consumer renames the capsule, and then owes the call to the deleter. */
static const char versioned_name[] = "dltensor_versioned";
static const char unversioned_name[] = "dltensor";

PyObject* array_from_dlpack(PyObject* self, PyObject* capsule) {
  (void)self;
  const int versioned = PyCapsule_IsValid(capsule, versioned_name);
  void* managed = PyCapsule_GetPointer(capsule, versioned ? versioned_name : unversioned_name);
  if (managed == NULL ||
      PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor") < 0) {
    return NULL;
  }
  sw_tensor* tensor = NULL;
  sw_error* error = versioned ? sw_tensor_from_dlpack(managed, &tensor)
                              : sw_tensor_from_dlpack_unversioned(managed, &tensor);
  return raise_error(error) < 0 ? NULL : array_from_tensor(tensor);
}

static void delete_unconsumed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, versioned_name)) {
    DLManagedTensorVersioned* managed = PyCapsule_GetPointer(capsule, versioned_name);
    managed->deleter(managed);
  } else if (PyCapsule_IsValid(capsule, unversioned_name)) {
    DLManagedTensor* managed = PyCapsule_GetPointer(capsule, unversioned_name);
    managed->deleter(managed);
  }
}

PyObject* array_to_dlpack(PyObject* self, PyObject* args) {
  (void)self;
  PyObject* array = NULL;
  int versioned = 0;
  int is_copy = 0;
  if (!PyArg_ParseTuple(args, "Opp", &array, &versioned, &is_copy)) return NULL;
  sw_tensor* tensor = tensor_from_object(array);
  if (tensor == NULL) return NULL;
  DLManagedTensorVersioned* current = NULL;
  DLManagedTensor* old = NULL;
  sw_error* error = versioned ? sw_tensor_to_dlpack(tensor, &current)
                              : sw_tensor_to_dlpack_unversioned(tensor, &old);
  sw_tensor_release(tensor);
  if (raise_error(error) < 0) return NULL;
  if (versioned && is_copy) current->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  return versioned ? PyCapsule_New(current, versioned_name, delete_unconsumed)
                   : PyCapsule_New(old, unversioned_name, delete_unconsumed);
}
