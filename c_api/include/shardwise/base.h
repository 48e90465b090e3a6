/* Versions, errors and process-wide settings, and the rules that every header follows.
 *
 * Errors. A function that can fail returns an sw_error*: NULL on success. On failure it has changed
 * nothing, its `out` parameters hold nothing to free, and the caller releases the error. Any such
 * function may give INVALID_ARGUMENT for a NULL or unknown argument, and RESOURCE_EXHAUSTED if
 * memory runs out. Only if memory, a device or a server fails in the middle of a write to several
 * shards do the earlier ones stay written. A function that cannot fail returns zero or NULL for a
 * NULL handle.
 *
 * Ownership. A handle written to an `out` parameter is the caller's, to be freed with its type's
 * release function, which accepts NULL. Handles keep what they need alive, so they may be released
 * in any order. A returned const pointer is borrowed from the first argument and lives as long as
 * it. Arguments are only borrowed for the call, unless the function says otherwise.
 *
 * Threads. Each type says whether it is immutable, synchronized (both: any thread, at any time) or
 * for one caller at a time, and that holds for each function that takes it. A function that takes
 * no handle may be called on any thread. No handle may be used during or after its release.
 *
 * Strings are UTF-8. Strings and arrays are a pointer and a length, and the pointer may be NULL if
 * the length is zero. Text and other results of variable size come back as an sw_value.
 *
 * A `timeout` is in seconds. Zero polls, and a negative one waits without limit.
 *
 * Options structs start with `struct_size`. Zero the struct, then set that to its sizeof. Zero is
 * every field's default, and a NULL pointer means all defaults. Fields are only added at the end,
 * and a nonzero field that this library does not know, or that is `reserved`, is refused.
 *
 * Versions. Everything is there since 1.0, unless its comment ends with a later "Since". */

#ifndef SHARDWISE_BASE_H_
#define SHARDWISE_BASE_H_

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define SW_API __attribute__((visibility("default")))
#else
#define SW_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The ABI that these headers describe. */
enum { SW_ABI_MAJOR = 1, SW_ABI_MINOR = 1 };

/* Gives the library's ABI version. A program needs the major that it was written for, and at least
 * its minor. Either pointer may be NULL. This signature never changes. Any thread. */
SW_API void sw_abi_version(int32_t* out_major, int32_t* out_minor);

/* The release, such as "1.2.0". The string is static. Any thread. */
SW_API const char* sw_version(void);

/* The canonical status codes, numbered as in gRPC and Abseil. */
typedef int32_t sw_code;
enum {
  SW_CODE_OK = 0,
  SW_CODE_CANCELLED = 1,
  SW_CODE_UNKNOWN = 2,
  SW_CODE_INVALID_ARGUMENT = 3,
  SW_CODE_DEADLINE_EXCEEDED = 4,
  SW_CODE_NOT_FOUND = 5,
  SW_CODE_ALREADY_EXISTS = 6,
  SW_CODE_PERMISSION_DENIED = 7,
  SW_CODE_RESOURCE_EXHAUSTED = 8,
  SW_CODE_FAILED_PRECONDITION = 9,
  SW_CODE_ABORTED = 10,
  SW_CODE_OUT_OF_RANGE = 11,
  SW_CODE_UNIMPLEMENTED = 12,
  SW_CODE_INTERNAL = 13,
  SW_CODE_UNAVAILABLE = 14,
  SW_CODE_DATA_LOSS = 15,
  SW_CODE_UNAUTHENTICATED = 16
};

/* A code's name, such as "NOT_FOUND", or NULL if it is no code. The string is static. Any thread.
 */
SW_API const char* sw_code_name(sw_code code);

/* A code and a message. Immutable. */
typedef struct sw_error sw_error;

/* Makes an error for a callback to return, copying `message`. OK and unknown codes become UNKNOWN.
 * Never NULL. Return it to the library, or free it with sw_error_release. */
SW_API sw_error* sw_error_create(sw_code code, const char* message, size_t message_size);

/* The error's code: SW_CODE_OK for NULL. */
SW_API sw_code sw_error_code(const sw_error* error);

/* The error's message, borrowed and NUL-terminated: "" for NULL. */
SW_API const char* sw_error_message(const sw_error* error);

/* Frees an error. */
SW_API void sw_error_release(sw_error* error);

/* Tells the caller that the library is done with `user_data`. It runs exactly once, even if the
 * call that was given it fails, and on any thread. It must not block, and of the library it may
 * call only release functions. */
typedef void (*sw_release_fn)(void* user_data);

/* Says whether a wait should end, and must keep saying so until the waiting call has returned. It
 * runs on the waiting thread, and must not call the library. */
typedef uint8_t (*sw_interrupt_fn)(void* user_data);

/* Sets the calling thread's check, or removes it if NULL; `user_data` is borrowed until then. Calls
 * that take no timeout ask it some twenty times a second while they wait for a parameter server,
 * and give CANCELLED if it says yes. A write that was waiting still lands, once, if its server
 * answers in time. A restore that has begun to write, and a scheduled function, do not ask. */
SW_API void sw_set_interrupt_check(sw_interrupt_fn check, void* user_data);

/* The threads that a large operation uses, the caller's included. The default is the environment's
 * SHARDWISE_NUM_THREADS, or else the CPUs in the affinity mask. Any thread. */
SW_API int32_t sw_thread_count(void);

/* Sets that count; zero restores the default. INVALID_ARGUMENT outside 0 to 1,024. Any thread. */
SW_API sw_error* sw_set_thread_count(int32_t count);

/* The bytes of freed large buffers that are being kept for reuse. Any thread. */
SW_API int64_t sw_pool_retained_bytes(void);

/* The most that may be kept: 256 MiB by default. Any thread. */
SW_API int64_t sw_pool_limit(void);

/* Sets that limit, freeing what is over it. INVALID_ARGUMENT if negative. Any thread. */
SW_API sw_error* sw_set_pool_limit(int64_t bytes);

/* Gives all kept buffers back to the system. Any thread. */
SW_API void sw_trim_pool(void);

/* Whether this process hands arrays to a cluster's other processes on this machine in shared
 * memory. It does unless SHARDWISE_SHARED_MEMORY is 0, or it has a limit on its address space or on
 * the size of files. Any thread. Since 1.1. */
SW_API uint8_t sw_shared_memory_enabled(void);

/* Turns that on or off, for the connections that are made from now on. It also holds for the
 * processes of a local cluster that is started afterwards. Any thread. Since 1.1. */
SW_API void sw_set_shared_memory_enabled(uint8_t enabled);

/* Reads a positive number of bytes as people type it. "64M" and "64MiB" count in powers of 1024,
 * and "64MB" in powers of 1000. Any thread. Since 1.1. */
SW_API sw_error* sw_parse_byte_size(const char* text, size_t text_size, int64_t* out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_BASE_H_ */
