/* Assertions for the tests of the C ABI. The first that fails ends the test. */

#ifndef SHARDWISE_TESTS_C_CHECK_H_
#define SHARDWISE_TESTS_C_CHECK_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shardwise/base.h"

static inline void check_at(const char* file, int line, int holds, const char* what) {
  if (holds) return;
  (void)fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
  exit(EXIT_FAILURE);
}

static inline void check_error_at(const char* file, int line, sw_error* error, sw_code code,
                                  const char* text) {
  if (sw_error_code(error) != code || strstr(sw_error_message(error), text) == NULL) {
    (void)fprintf(stderr, "%s:%d: wanted %s with \"%s\", got %s: %s\n", file, line,
                  sw_code_name(code), text, sw_code_name(sw_error_code(error)),
                  sw_error_message(error));
    exit(EXIT_FAILURE);
  }
  sw_error_release(error);
}

/* Where a test may write. Bazel names it. */
static inline const char* scratch_folder(void) {
  const char* folder = getenv("TEST_TMPDIR"); /* NOLINT(concurrency-mt-unsafe) */
  check_at(__FILE__, __LINE__, folder != NULL, "TEST_TMPDIR names a folder for the test's files");
  return folder;
}

#define CHECK(condition) check_at(__FILE__, __LINE__, (condition) ? 1 : 0, #condition)
#define CHECK_OK(call) check_error_at(__FILE__, __LINE__, (call), SW_CODE_OK, "")
/* `text` is part of the message. */
#define CHECK_ERROR(call, code, text) check_error_at(__FILE__, __LINE__, (call), (code), (text))

/* A string literal as the two arguments that the ABI takes. */
#define TEXT(literal) (literal), (sizeof(literal) - 1)

#endif /* SHARDWISE_TESTS_C_CHECK_H_ */
