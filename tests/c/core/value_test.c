#include "shardwise/value.h"

#include "tests/c/check.h"

static void test_dicts_are_sorted(void) {
  sw_value* text = NULL;
  sw_value* half = NULL;
  sw_value* dict = NULL;
  sw_value* leaves = NULL;
  CHECK_OK(sw_value_create_string(TEXT("hi"), &text));
  CHECK_OK(sw_value_create_float(0.5, &half));
  const sw_value* items[] = {text, half};
  const char* keys[] = {"b", "B"};
  const char* twice[] = {"b", "b"};
  CHECK_ERROR(sw_value_create_dict(twice, NULL, items, 2, &dict), SW_CODE_INVALID_ARGUMENT, "'b'");
  CHECK_OK(sw_value_create_dict(keys, NULL, items, 2, &dict));
  sw_value_release(text);
  sw_value_release(half);

  CHECK(strcmp(sw_value_key(dict, 0, NULL), "B") == 0 && sw_value_key(dict, 2, NULL) == NULL);
  CHECK(strcmp(sw_value_data(sw_value_find(dict, TEXT("b")), NULL), "hi") == 0);
  CHECK(sw_value_find(dict, TEXT("a")) == NULL && sw_value_tensor(dict) == NULL);
  CHECK_OK(sw_value_flatten(dict, &leaves));
  sw_value_release(dict);
  CHECK(sw_value_float(sw_value_item(leaves, 0)) == 0.5);
  sw_value_release(leaves);
}

static void test_nesting_is_limited(void) {
  sw_value* nest = NULL;
  sw_value* deeper = NULL;
  CHECK_OK(sw_value_create_none(&nest));
  for (int depth = 0; depth < 64; ++depth) {
    CHECK_OK(sw_value_create_list((const sw_value* const*)&nest, 1, &deeper));
    sw_value_release(nest);
    nest = deeper;
  }
  CHECK_ERROR(sw_value_create_list((const sw_value* const*)&nest, 1, &deeper),
              SW_CODE_INVALID_ARGUMENT, "64 levels");
  sw_value_release(nest);
}

int main(void) {
  test_dicts_are_sorted();
  test_nesting_is_limited();
  return 0;
}
