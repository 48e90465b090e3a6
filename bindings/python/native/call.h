/* What the wrappers that tools/bindgen generates are built on. There is one wrapper for each
 * function of the C ABI: it converts the arguments, makes the call, and converts the results. */

#ifndef SHARDWISE_BINDINGS_PYTHON_NATIVE_CALL_H_
#define SHARDWISE_BINDINGS_PYTHON_NATIVE_CALL_H_

#include "native.h"

/* call.c */

typedef struct Held {
  void* pointer;
  ReleaseFn release;
} Held;

/* One call in progress. */
typedef struct Call {
  int raw;              /* Tensors and values come back as handles. */
  int reached_library;  /* All arguments were converted, and the function was called. */
  Handle* first_handle; /* The argument that a borrowed result belongs to. */
  Held* held;           /* What to release when the call ends. */
  size_t held_count, held_capacity;
  Held few[8]; /* Where `held` points until it needs more room. */
} Call;

/* Returns `pointer`, and releases it when the call ends. Returns NULL for NULL or on failure. */
void* hold(Call* call, void* pointer, ReleaseFn release);
/* Returns zeroed memory that lasts until the call ends. */
void* allocate(Call* call, size_t count, size_t size);
/* Makes the exception being raised name the argument that caused it. Returns NULL. */
PyObject* raise_bad_argument(const char* name);

/* The generated tables. Each ends with a NULL name. */

typedef struct AbiFunction {
  const char* name;
  PyObject* (*wrapper)(Call* call, PyObject* const* args);
  Py_ssize_t arity;
  int has_raw_form; /* It gives a tensor or a value. */
} AbiFunction;

typedef struct AbiConstant {
  const char* name;
  long value;
} AbiConstant;

extern const AbiFunction abi_functions[];
extern const AbiConstant abi_constants[];

/* arguments.c. Test for failure with PyErr_Occurred. Pointers last until the call ends, and None
 * gives NULL, except as a value. */

/* `size` is that of the C type, in bytes. */
int64_t to_signed(PyObject* object, size_t size);
uint64_t to_unsigned(PyObject* object, size_t size);
double to_real(PyObject* object);
/* Takes an integer or a capsule. */
uintptr_t to_address(PyObject* object);
void* to_handle(Call* call, HandleType* type, PyObject* object);
sw_tensor* to_tensor(Call* call, PyObject* object);
sw_value* to_value(Call* call, PyObject* object);
/* Returns the user data of a callable, which the library owns once the call has reached it. */
void* to_pin(Call* call, PyObject* object);
/* Text is NUL-terminated. If `size` or `sizes` is NULL, it must not contain a NUL. */
const char* to_text(Call* call, PyObject* object, size_t* size);
const char* const* to_texts(Call* call, PyObject* object, const size_t** sizes, size_t* count);
/* Returns the items of an iterable as a tuple. */
PyObject* to_items(Call* call, PyObject* object, size_t* count);
/* Returns a copy of a struct's dict, for next_field. */
PyObject* to_fields(Call* call, PyObject* object);
/* Steps to the next field that is not None. Returns 0 at the end, or after any failure. */
int next_field(PyObject* fields, Py_ssize_t* at, const char** key, PyObject** item);
void raise_unknown_field(const char* struct_name, const char* key);

/* results.c. NULL gives None. A pointer that is not borrowed is taken over, even on failure, and
 * even if converting another result has failed. */

PyObject* from_handle(HandleType* type, void* pointer);
PyObject* from_borrowed_handle(Call* call, HandleType* type, const void* pointer);
PyObject* from_tensor(Call* call, sw_tensor* tensor);
PyObject* from_borrowed_tensor(Call* call, const sw_tensor* tensor);
PyObject* from_value(Call* call, sw_value* value);
PyObject* from_borrowed_value(Call* call, const sw_value* value);
PyObject* from_c_string(const char* text);
PyObject* from_text(const char* text, size_t size);
PyObject* from_bytes(const void* data, size_t size);

#endif /* SHARDWISE_BINDINGS_PYTHON_NATIVE_CALL_H_ */
