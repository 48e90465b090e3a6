/* A program outside the project: takes a mesh through its Protobuf form and back. */

#include <shardwise/shardwise.h>
#include <stdio.h>
#include <stdlib.h>

static void check(sw_error* error) {
  if (error != NULL) {
    fprintf(stderr, "%s\n", sw_error_message(error));
    exit(1);
  }
}

int main(void) {
  sw_mesh* mesh;
  sw_mesh* copy;
  sw_value* wire;
  sw_value* text;
  size_t size;
  const char* bytes;

  check(sw_mesh_parse("x=2", 3, &mesh));
  check(sw_mesh_to_proto(mesh, &wire));
  bytes = sw_value_data(wire, &size);
  check(sw_mesh_from_proto(bytes, size, &copy));
  check(sw_mesh_format(copy, &text));
  bytes = sw_value_data(text, &size);
  printf("%.*s survives the wire\n", (int)size, bytes);

  sw_value_release(text);
  sw_value_release(wire);
  sw_mesh_release(copy);
  sw_mesh_release(mesh);
  return 0;
}
