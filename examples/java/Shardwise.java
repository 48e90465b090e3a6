import static java.lang.foreign.MemorySegment.NULL;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * A minimal binding. The C ABI is regular enough that one method can call any part of it. An
 * instance owns the handles that it gets, until it is closed.
 */
final class Shardwise implements AutoCloseable {
  // Constants of the C headers.
  static final int ABI_MAJOR = 1;
  static final int DTYPE_INT64 = 5;
  static final int CODE_UNKNOWN = 2;
  static final int CODE_OUT_OF_RANGE = 11;
  static final int OP_READ_VALUE = 1;
  static final int OP_ASSIGN_ADD = 3;
  static final int COLLECTIVE_ALL_REDUCE = 1;
  static final int ROLE_FROM_ENV = 0;
  static final double FOREVER = -1;

  private static final Linker LINKER = Linker.nativeLinker();
  private static SymbolLookup library;

  final Arena arena = Arena.ofShared();

  /** A failure in the library, with its canonical code. */
  static final class Failure extends RuntimeException {
    private static final long serialVersionUID = 1;
    final int code;

    Failure(int code, String message) {
      super(message);
      this.code = code;
    }
  }

  /** The body of a function whose result is an integer. */
  interface Body {
    long apply(Shardwise sw, MemorySegment scope, MemorySegment args);
  }

  static void load(Path path) {
    library = SymbolLookup.libraryLookup(path, Arena.global());
    try (var sw = new Shardwise()) {
      var major = sw.arena.allocate(JAVA_INT);
      sw.call(null, "sw_abi_version", major, NULL);
      if (major.get(JAVA_INT, 0) != ABI_MAJOR) {
        throw new UnsatisfiedLinkError(path + " has another major version of the ABI");
      }
    }
  }

  /** Calls a C function. A string or a long[] becomes a pointer and a length. */
  @SuppressWarnings("unchecked")
  <T> T call(MemoryLayout result, String name, Object... args) {
    List<Object> words = new ArrayList<>();
    for (Object arg : args) {
      switch (arg) {
        case String text -> {
          var bytes = arena.allocateFrom(text);
          words.addAll(List.of(bytes, bytes.byteSize() - 1));
        }
        case long[] array ->
            words.addAll(List.of(arena.allocateFrom(JAVA_LONG, array), (long) array.length));
        case Integer number -> words.add((long) number);
        default -> words.add(arg);
      }
    }
    var layouts = words.stream().map(Shardwise::layoutOf).toArray(MemoryLayout[]::new);
    var type =
        result == null
            ? FunctionDescriptor.ofVoid(layouts)
            : FunctionDescriptor.of(result, layouts);
    try {
      return (T)
          LINKER.downcallHandle(library.find(name).orElseThrow(), type).invokeWithArguments(words);
    } catch (Throwable cause) {
      throw new LinkageError("cannot call " + name, cause);
    }
  }

  private static MemoryLayout layoutOf(Object word) {
    return word instanceof Long ? JAVA_LONG : word instanceof Double ? JAVA_DOUBLE : ADDRESS;
  }

  /** Calls a C function that can fail. */
  void run(String name, Object... args) {
    MemorySegment error = call(ADDRESS, name, args);
    if (!error.equals(NULL)) {
      own("error", error);
      MemorySegment message = call(ADDRESS, "sw_error_message", error);
      int code = call(JAVA_INT, "sw_error_code", error);
      throw new Failure(code, message.reinterpret(Long.MAX_VALUE).getString(0));
    }
  }

  /** Calls a function whose last parameter gives a handle of the type sw_{@code kind}. */
  MemorySegment get(String kind, String name, Object... args) {
    var out = arena.allocate(ADDRESS);
    var all = Arrays.copyOf(args, args.length + 1);
    all[args.length] = out;
    run(name, all);
    return own(kind, out.get(ADDRESS, 0));
  }

  private MemorySegment own(String kind, MemorySegment handle) {
    return handle.reinterpret(arena, owned -> call(null, "sw_" + kind + "_release", owned));
  }

  MemorySegment tensor(long[] shape, long... data) {
    var bytes = arena.allocateFrom(JAVA_LONG, data);
    return get("tensor", "sw_tensor_create", DTYPE_INT64, shape, bytes, bytes.byteSize());
  }

  long[] elements(MemorySegment tensor) {
    long size = call(JAVA_LONG, "sw_tensor_byte_size", tensor);
    var bytes = arena.allocate(size, Long.BYTES);
    run("sw_tensor_read", tensor, bytes, size);
    return bytes.toArray(JAVA_LONG);
  }

  /** An integer in a tuple or list. */
  long item(MemorySegment value, int index) {
    MemorySegment item = call(ADDRESS, "sw_value_item", value, index);
    return call(JAVA_LONG, "sw_value_int", item);
  }

  /** Makes a function that the library may call, on any thread, until this is closed. */
  MemorySegment function(String name, Body body) throws ReflectiveOperationException {
    var type = FunctionDescriptor.of(ADDRESS, ADDRESS, ADDRESS, ADDRESS, ADDRESS);
    var javaType = type.toMethodType().insertParameterTypes(0, Body.class);
    MethodHandle target = MethodHandles.lookup().findStatic(Shardwise.class, "invoke", javaType);
    var stub = LINKER.upcallStub(target.bindTo(body), type, arena);
    return get("function", "sw_function_create", name, stub, NULL, NULL);
  }

  // An exception that left an upcall would end the process, so it goes back as an error.
  private static MemorySegment invoke(
      Body body, MemorySegment unused, MemorySegment scope, MemorySegment args, MemorySegment out) {
    try (var sw = new Shardwise()) {
      try {
        return sw.call(ADDRESS, "sw_value_create_int", body.apply(sw, scope, args), out);
      } catch (Throwable thrown) {
        int code = thrown instanceof Failure failure ? failure.code : CODE_UNKNOWN;
        return sw.call(ADDRESS, "sw_error_create", code, thrown.toString());
      }
    }
  }

  @Override
  public void close() {
    arena.close();
  }
}
