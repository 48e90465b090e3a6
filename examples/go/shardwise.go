package main

// A minimal binding. The C ABI is regular enough that one function can call any part of it.

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Constants of the C headers.
const (
	abiMajor            = 1
	dtypeInt64          = 5
	codeOutOfRange      = 11
	opReadValue         = 1
	opAssignAdd         = 3
	collectiveAllReduce = 1
	roleFromEnv         = 0
	forever             = -1.0
)

// handle is any of the library's opaque pointers.
type handle uintptr

const null handle = 0

var library uintptr

func load(path string) (err error) {
	if library, err = purego.Dlopen(path, purego.RTLD_NOW); err != nil {
		return err
	}
	var major int32
	if call[handle]("sw_abi_version", &major, null); major != abiMajor {
		return fmt.Errorf("%s has ABI version %d, not %d", path, major, abiMajor)
	}
	return nil
}

// call calls a C function. A string or a slice becomes a pointer and a length.
func call[Result any](name string, args ...any) Result {
	var values []reflect.Value
	for _, arg := range args {
		value := reflect.ValueOf(arg)
		values = append(values, value)
		if value.Kind() == reflect.String || value.Kind() == reflect.Slice {
			values = append(values, reflect.ValueOf(value.Len()))
		}
	}
	types := make([]reflect.Type, len(values))
	for i, value := range values {
		types[i] = value.Type()
	}
	function := reflect.New(reflect.FuncOf(types, []reflect.Type{reflect.TypeFor[Result]()}, false))
	purego.RegisterLibFunc(function.Interface(), library, name)
	return function.Elem().Call(values)[0].Interface().(Result)
}

// Error is a failure in the library, with its canonical code.
type Error struct {
	Code    int32
	Message string
}

func (e *Error) Error() string { return call[string]("sw_code_name", e.Code) + ": " + e.Message }

// try calls a C function that can fail.
func try(name string, args ...any) error {
	failure := call[handle](name, args...)
	if failure == null {
		return nil
	}
	defer call[handle]("sw_error_release", failure)
	return &Error{call[int32]("sw_error_code", failure), call[string]("sw_error_message", failure)}
}

// A block owns handles until it is closed. After its first error it makes no more calls.
type block struct {
	err      error
	releases []func()
}

func (b *block) do(name string, args ...any) {
	if b.err == nil {
		b.err = try(name, args...)
	}
}

// get calls a function whose last parameter gives a handle of the type sw_<kind>.
func (b *block) get(kind, name string, args ...any) handle {
	var out handle
	b.do(name, append(args, &out)...)
	b.releases = append(b.releases, func() { call[handle]("sw_"+kind+"_release", out) })
	return out
}

func (b *block) close() error {
	for _, release := range slices.Backward(b.releases) {
		release()
	}
	return b.err
}

func (b *block) tensor(shape []int64, data ...int64) handle {
	return b.get("tensor", "sw_tensor_create", dtypeInt64, shape, &data[0], 8*len(data))
}

func (b *block) elements(tensor handle) []int64 {
	data := make([]int64, call[int]("sw_tensor_byte_size", tensor)/8)
	b.do("sw_tensor_read", tensor, unsafe.SliceData(data), 8*len(data))
	return data
}
