#include "shardwise/function.h"

#include "tests/c/check.h"

static void count_release(void* count) { ++*(int*)count; }

static sw_error* add(void* user_data, const sw_scope* scope, const sw_value* args, sw_value** out) {
  (void)user_data;
  (void)scope;
  if (sw_value_count(args) != 2) return sw_error_create(SW_CODE_ABORTED, TEXT("two, please"));
  return sw_value_create_int(
      sw_value_int(sw_value_item(args, 0)) + sw_value_int(sw_value_item(args, 1)), out);
}

static void test_call_by_name(void) {
  int released = 0;
  sw_function* function = NULL;
  sw_function* by_name = NULL;
  sw_value* number = NULL;
  sw_value* args = NULL;
  sw_value* sum = NULL;
  CHECK_OK(sw_value_create_int(21, &number));
  const sw_value* items[] = {number, number};
  CHECK_OK(sw_value_create_tuple(items, 2, &args));
  CHECK_OK(sw_function_from_name(TEXT("add"), &by_name));
  CHECK_ERROR(sw_function_call(by_name, NULL, args, &sum), SW_CODE_NOT_FOUND, "'add'");

  CHECK_OK(sw_function_create(TEXT("add"), add, &released, count_release, &function));
  CHECK_OK(sw_register_function(TEXT("add"), function));
  sw_function_release(function);
  CHECK_ERROR(sw_register_function(TEXT("loop"), by_name), SW_CODE_INVALID_ARGUMENT, "body");
  CHECK_ERROR(sw_function_call(by_name, NULL, NULL, &sum), SW_CODE_ABORTED, "two, please");
  CHECK_ERROR(sw_function_call(by_name, NULL, number, &sum), SW_CODE_INVALID_ARGUMENT, "tuple");
  CHECK_OK(sw_function_call(by_name, NULL, args, &sum));
  CHECK(sw_value_int(sum) == 42 && released == 0);

  CHECK_OK(sw_register_function(TEXT("add"), NULL));
  CHECK(released == 1);
  sw_function_release(by_name);
  sw_value_release(sum);
  sw_value_release(args);
  sw_value_release(number);
}

static void test_failed_creation_releases(void) {
  int released = 0;
  sw_function* function = NULL;
  CHECK_ERROR(sw_function_create(NULL, 0, NULL, &released, count_release, &function),
              SW_CODE_INVALID_ARGUMENT, "'call'");
  CHECK(released == 1);
}

int main(void) {
  test_call_by_name();
  test_failed_creation_releases();
  return 0;
}
