/* Calls any function of the C ABI, given the signature that shardwise._core.abi reads from its
 * header.
 *
 * The ABI has only integers, pointers and doubles. Linux on x86-64 and AArch64 passes the first two
 * in words and the last in registers of their own, and a callee ignores what it did not declare, so
 * one function type with enough of each can call them all. */

#include <string.h>

#include "native.h"

#if !defined(__linux__) || !(defined(__x86_64__) || defined(__aarch64__))
#error "Check this platform's calling convention against the comment above."
#endif

enum { MAX_WORDS = 16, MAX_DOUBLES = 4 };

/* The letters are those of shardwise._core.abi.Kind. */
typedef enum Kind {
  BOOL = 'b',
  INT32 = 'i',
  UINT32 = 'I',
  INT64 = 'q',
  UINT64 = 'Q',
  DOUBLE = 'd',
  TENSOR = 't',
  VALUE = 'v',
  HANDLE = 'h',
  TEXT = 's',    /* In: a pointer and a size. Out: a NUL-terminated string. */
  WORDS = 'w',   /* In: `detail` turns the argument into words, and one thing to keep alive. */
  ERROR = 'e',   /* Only returned. */
  NOTHING = 'n', /* Only returned. */
} Kind;

typedef struct Parameter {
  Kind kind;
  int is_output;
  PyObject* detail; /* A handle's class, or a converter. */
  ReleaseFn release;
  PyObject* adopt; /* Finishes a new handle, or is None. */
} Parameter;

typedef struct Signature {
  PyMethodDef method;
  void (*function)(void);
  Parameter result;
  Parameter parameters[MAX_WORDS];
  int count;
  Py_ssize_t inputs;
} Signature;

typedef union Slot {
  intptr_t word;
  double real;
} Slot;

/* One call: its arguments, and what to let go of afterwards. */
typedef struct Frame {
  intptr_t words[MAX_WORDS];
  double doubles[MAX_DOUBLES];
  Slot outputs[MAX_WORDS];
  struct {
    void* pointer;
    ReleaseFn release;
  } held[MAX_WORDS];
  int word_count, double_count, held_count;
  Handle* first_handle;
} Frame;

static void drop_tensor(void* pointer) { sw_tensor_release(pointer); }
static void drop_value(void* pointer) { sw_value_release(pointer); }
static void drop_object(void* pointer) { Py_DECREF((PyObject*)pointer); }
static void drop_handle(void* pointer) { end_use(pointer); }

static int hold(Frame* frame, void* pointer, ReleaseFn release) {
  if (pointer == NULL) return -1;
  frame->held[frame->held_count].pointer = pointer;
  frame->held[frame->held_count++].release = release;
  return 0;
}

static int push(Frame* frame, intptr_t word) {
  frame->words[frame->word_count++] = word;
  return 0;
}

static int push_owned(Frame* frame, void* pointer, ReleaseFn release) {
  return hold(frame, pointer, release) < 0 ? -1 : push(frame, (intptr_t)pointer);
}

static int push_integer(Frame* frame, Kind kind, PyObject* argument) {
  PyObject* index = PyNumber_Index(argument);
  if (index == NULL) return -1;
  const intptr_t word =
      kind == UINT64 ? (intptr_t)PyLong_AsUnsignedLongLong(index) : PyLong_AsLongLong(index);
  Py_DECREF(index);
  if (word == -1 && PyErr_Occurred()) return -1;
  if ((kind == INT32 && word != (int32_t)word) || (kind == UINT32 && word != (uint32_t)word)) {
    PyErr_SetString(PyExc_OverflowError, "it does not fit in 32 bits");
    return -1;
  }
  return push(frame, word);
}

static int push_text(Frame* frame, PyObject* argument) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_Check(argument) ? PyUnicode_AsUTF8AndSize(argument, &size) : NULL;
  if (data == NULL && argument != Py_None) {
    PyErr_Clear();
    PyObject* bytes = call_hook("encode", "(O)", argument);
    if (hold(frame, bytes, drop_object) < 0) return -1;
    data = PyBytes_AsString(bytes);
    size = PyBytes_Size(bytes);
  }
  push(frame, (intptr_t)data);
  return push(frame, size);
}

static int push_open_handle(Frame* frame, Handle* handle) {
  if (begin_use(handle) < 0) return -1;
  hold(frame, handle, drop_handle);
  if (frame->first_handle == NULL) frame->first_handle = handle;
  return push(frame, (intptr_t)handle->pointer);
}

static int push_handle(Frame* frame, PyObject* cls, PyObject* argument) {
  if (argument == Py_None) return push(frame, 0);
  if (PyObject_TypeCheck(argument, (PyTypeObject*)cls)) {
    return push_open_handle(frame, (Handle*)argument);
  }
  PyObject* handle = call_hook("coerce", "(OO)", cls, argument);
  if (handle == NULL) return -1;
  const int status = push_open_handle(frame, (Handle*)handle);
  Py_DECREF(handle);
  return status;
}

static int push_words(Frame* frame, PyObject* converter, PyObject* argument) {
  PyObject* words = PyObject_CallFunctionObjArgs(converter, argument, NULL);
  if (hold(frame, words, drop_object) < 0) return -1;
  for (Py_ssize_t i = 0; i < PyTuple_Size(words) - 1; ++i) {
    push(frame, (intptr_t)PyLong_AsVoidPtr(PyTuple_GetItem(words, i)));
  }
  return PyErr_Occurred() ? -1 : 0;
}

static int push_argument(Frame* frame, const Parameter* parameter, PyObject* argument) {
  switch (parameter->kind) {
    case BOOL: {
      const int truth = PyObject_IsTrue(argument);
      return truth < 0 ? -1 : push(frame, truth);
    }
    case DOUBLE:
      frame->doubles[frame->double_count++] = PyFloat_AsDouble(argument);
      return PyErr_Occurred() ? -1 : 0;
    case TEXT:
      return push_text(frame, argument);
    case WORDS:
      return push_words(frame, parameter->detail, argument);
    case HANDLE:
      return push_handle(frame, parameter->detail, argument);
    case TENSOR:
      if (argument == Py_None || Py_TYPE(argument) == (PyTypeObject*)parameter->detail) {
        return push_handle(frame, parameter->detail, argument);
      }
      return push_owned(frame, tensor_from_object(argument), drop_tensor);
    case VALUE:
      if (Py_TYPE(argument) == (PyTypeObject*)parameter->detail) {
        return push_open_handle(frame, (Handle*)argument);
      }
      return push_owned(frame, value_from_object(argument), drop_value);
    default:
      return push_integer(frame, parameter->kind, argument);
  }
}

static PyObject* handle_to_python(const Parameter* parameter, void* pointer, Handle* owner) {
  PyObject* handle = parameter->is_output
                         ? new_handle(parameter->detail, pointer, parameter->release, NULL)
                         : new_handle(parameter->detail, pointer, NULL, owner);
  if (handle == NULL || handle == Py_None || parameter->adopt == Py_None) return handle;
  PyObject* finished = PyObject_CallFunctionObjArgs(parameter->adopt, handle, NULL);
  Py_DECREF(handle);
  return finished;
}

/* Takes over an output parameter's pointer; a returned one is borrowed from `owner`. */
static PyObject* to_python(const Parameter* parameter, Slot slot, Handle* owner) {
  void* pointer = (void*)slot.word; /* NOLINT(performance-no-int-to-ptr) */
  switch (parameter->kind) {
    case BOOL:
      return PyBool_FromLong((uint8_t)slot.word);
    case INT32:
      return PyLong_FromLong((int32_t)slot.word);
    case UINT32:
      return PyLong_FromLong((uint32_t)slot.word);
    case INT64:
      return PyLong_FromLongLong(slot.word);
    case DOUBLE:
      return PyFloat_FromDouble(slot.real);
    case TEXT:
      if (pointer == NULL) Py_RETURN_NONE;
      return PyUnicode_DecodeUTF8(pointer, (Py_ssize_t)strlen(pointer), "surrogateescape");
    case TENSOR:
      return parameter->is_output ? array_from_tensor(pointer) : array_from_borrowed(pointer);
    case VALUE: {
      PyObject* object = object_from_value(pointer);
      if (parameter->is_output) sw_value_release(pointer);
      return object;
    }
    case HANDLE:
      return handle_to_python(parameter, pointer, owner);
    default:
      return PyLong_FromUnsignedLongLong((uintptr_t)slot.word);
  }
}

/* None, the one result, or a tuple of them: the returned value first, then the outputs. */
static PyObject* collect_results(const Signature* signature, const Frame* frame, Slot returned) {
  PyObject* results[MAX_WORDS + 1];
  Py_ssize_t count = 0;
  if (signature->result.kind != ERROR && signature->result.kind != NOTHING) {
    results[count++] = to_python(&signature->result, returned, frame->first_handle);
  }
  for (int i = 0; i < signature->count; ++i) {
    const Parameter* parameter = &signature->parameters[i];
    if (!parameter->is_output) continue;
    if (count == 0 || results[count - 1] != NULL) {
      results[count++] = to_python(parameter, frame->outputs[i], NULL);
    } else if (parameter->release != NULL) {
      parameter->release((void*)frame->outputs[i].word); /* NOLINT(performance-no-int-to-ptr) */
    }
  }
  if (count <= 1) return count == 0 ? Py_NewRef(Py_None) : results[0];
  PyObject* tuple = results[count - 1] == NULL ? NULL : PyTuple_New(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (tuple == NULL) {
      Py_XDECREF(results[i]);
    } else {
      PyTuple_SetItem(tuple, i, results[i]);
    }
  }
  return tuple;
}

#define FOUR(type) type, type, type, type
#define PARAMETERS FOUR(intptr_t), FOUR(intptr_t), FOUR(intptr_t), FOUR(intptr_t), FOUR(double)
#define FOUR_FROM(array, i) (array)[i], (array)[(i) + 1], (array)[(i) + 2], (array)[(i) + 3]
#define ARGUMENTS(frame)                                                                    \
  FOUR_FROM((frame)->words, 0), FOUR_FROM((frame)->words, 4), FOUR_FROM((frame)->words, 8), \
      FOUR_FROM((frame)->words, 12), FOUR_FROM((frame)->doubles, 0)

static Slot invoke(const Signature* signature, const Frame* frame) {
  /* A function that returns a plain value is an accessor, and never blocks. */
  const Kind kind = signature->result.kind;
  PyThreadState* state = kind == ERROR || kind == NOTHING ? PyEval_SaveThread() : NULL;
  Slot returned;
  if (kind == DOUBLE) {
    returned.real = ((double (*)(PARAMETERS))signature->function)(ARGUMENTS(frame));
  } else {
    returned.word = ((intptr_t (*)(PARAMETERS))signature->function)(ARGUMENTS(frame));
  }
  if (state != NULL) PyEval_RestoreThread(state);
  return returned;
}

static PyObject* call_in_frame(const Signature* signature, Frame* frame, PyObject* const* args) {
  for (int i = 0; i < signature->count; ++i) {
    if (signature->parameters[i].is_output) {
      push(frame, (intptr_t)&frame->outputs[i]);
    } else if (push_argument(frame, &signature->parameters[i], *args++) < 0) {
      return call_hook("raise_bad_argument", "(siN)", signature->method.ml_name, i,
                       take_exception());
    }
  }
  const Slot returned = invoke(signature, frame);
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  if (signature->result.kind == ERROR && raise_error((sw_error*)returned.word) < 0) return NULL;
  return collect_results(signature, frame, returned);
}

static PyObject* call(PyObject* self, PyObject* const* args, Py_ssize_t count) {
  const Signature* signature = PyCapsule_GetPointer(self, NULL);
  if (count != signature->inputs) {
    return PyErr_Format(PyExc_TypeError, "%s takes %zd arguments from Python, not %zd",
                        signature->method.ml_name, signature->inputs, count);
  }
  Frame frame = {0};
  enter_library();
  PyObject* result = call_in_frame(signature, &frame, args);
  while (frame.held_count-- > 0) {
    frame.held[frame.held_count].release(frame.held[frame.held_count].pointer);
  }
  leave_library();
  return result;
}

static int read_parameter(PyObject* description, Parameter* parameter) {
  int kind = 0;
  long release = 0;
  if (!PyArg_ParseTuple(description, "CpOlO", &kind, &parameter->is_output, &parameter->detail,
                        &release, &parameter->adopt)) {
    return -1;
  }
  parameter->kind = (Kind)kind;
  parameter->release = (ReleaseFn)release; /* NOLINT(performance-no-int-to-ptr) */
  return 0;
}

/* bind(name, address, result, parameters). The caller has checked that they fit in a Frame. Bound
 * functions last as long as the process, and so do their descriptions. */
PyObject* bind_function(PyObject* self, PyObject* args) {
  (void)self;
  Signature signature = {.method = {NULL, (PyCFunction)(void (*)(void))call, METH_FASTCALL, NULL}};
  long address = 0;
  PyObject* result = NULL;
  PyObject* parameters = NULL;
  if (!PyArg_ParseTuple(args, "slOO!", &signature.method.ml_name, &address, &result, &PyTuple_Type,
                        &parameters) ||
      read_parameter(result, &signature.result) < 0) {
    return NULL;
  }
  signature.function = (void (*)(void))address; /* NOLINT(performance-no-int-to-ptr) */
  for (; signature.count < PyTuple_Size(parameters); ++signature.count) {
    Parameter* parameter = &signature.parameters[signature.count];
    if (read_parameter(PyTuple_GetItem(parameters, signature.count), parameter) < 0) return NULL;
    signature.inputs += !parameter->is_output;
  }
  Signature* kept = PyMem_Malloc(sizeof signature);
  if (kept == NULL) return PyErr_NoMemory();
  *kept = signature;
  Py_INCREF(args);
  PyObject* capsule = PyCapsule_New(kept, NULL, NULL);
  PyObject* function = capsule == NULL ? NULL : PyCFunction_NewEx(&kept->method, capsule, NULL);
  Py_XDECREF(capsule);
  return function;
}
