import static java.lang.foreign.MemorySegment.NULL;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * A tour of Shardwise from Java 22 or later.
 *
 * <pre>java --enable-native-access=ALL-UNNAMED Tour.java /path/to/libshardwise.so</pre>
 */
public final class Tour {
  private Tour() {}

  /** Moves a matrix from rows to columns, and returns the second device's shard. */
  static long[] reshard(Shardwise sw) {
    var mesh = sw.get("mesh", "sw_mesh_parse", "x=2");
    var byRows = sw.get("layout", "sw_layout_parse", mesh, "x,-", 0);
    var byColumns = sw.get("layout", "sw_layout_parse", mesh, "-,x", 0);
    var matrix = sw.tensor(new long[] {2, 4}, 0, 1, 2, 3, 4, 5, 6, 7);
    var rows = sw.get("dtensor", "sw_dtensor_from_array", matrix, byRows, 0);
    var columns = sw.get("dtensor", "sw_dtensor_relayout", rows, NULL, byColumns, 0);
    return sw.elements(sw.get("tensor", "sw_dtensor_component", columns, NULL, 1));
  }

  static long[] updateVariable(Shardwise sw) {
    var start = sw.tensor(new long[] {2}, 1, 2);
    var delta = sw.tensor(new long[] {2}, 10, 20);
    var v = sw.get("variable", "sw_variable_create_from_tensor", NULL, start, NULL);
    sw.run("sw_variable_run", v, NULL, Shardwise.OP_ASSIGN_ADD, NULL, delta, 0, NULL);
    return sw.elements(
        sw.get("tensor", "sw_variable_run", v, NULL, Shardwise.OP_READ_VALUE, NULL, NULL, 0));
  }

  /** Returns the last number of each batch. */
  static long[] iterate(Shardwise sw) {
    var numbers = sw.get("dataset", "sw_dataset_range", 0, 10, 1);
    var batches = sw.get("dataset", "sw_dataset_batch", numbers, 4, 0);
    var iterator = sw.get("iterator", "sw_dataset_iterate", batches);
    var lasts = LongStream.builder();
    try {
      while (true) {
        var element = sw.get("value", "sw_iterator_next", iterator, NULL);
        long[] batch = sw.elements(sw.call(ADDRESS, "sw_value_tensor", element));
        lasts.add(batch[batch.length - 1]);
      }
    } catch (Shardwise.Failure end) {
      if (end.code != Shardwise.CODE_OUT_OF_RANGE) {
        throw end;
      }
    }
    return lasts.build().toArray();
  }

  /** What each replica runs, on a thread of the library's. */
  static long sumOfReplicas(Shardwise sw, MemorySegment scope, MemorySegment args) {
    var replica = sw.get("replica", "sw_enclosing_tpu_context", scope);
    long id = sw.call(JAVA_LONG, "sw_replica_id", replica);
    var mine = sw.tensor(new long[] {}, id + 1);
    int allReduce = Shardwise.COLLECTIVE_ALL_REDUCE;
    return sw.elements(sw.get("tensor", "sw_replica_collective", replica, allReduce, mine, NULL))[0];
  }

  static long[] allReduce(Shardwise sw) throws ReflectiveOperationException {
    var mesh = sw.get("mesh", "sw_mesh_parse", "x=4");
    var body = sw.function("", Tour::sumOfReplicas);
    var sums = sw.get("value", "sw_replicate", NULL, body, mesh, NULL);
    return IntStream.range(0, 4).mapToLong(i -> sw.item(sums, i)).toArray();
  }

  /** Starts this program again as a worker, and has it square a number. */
  static long[] schedule(Shardwise sw) {
    var self = ProcessHandle.current().info();
    List<String> command = new ArrayList<>(List.of(self.command().orElseThrow()));
    command.addAll(List.of(self.arguments().orElseThrow()));
    command.add("worker");
    var words = sw.arena.allocate(ADDRESS, command.size());
    for (int i = 0; i < command.size(); i++) {
      words.setAtIndex(ADDRESS, i, sw.arena.allocateFrom(command.get(i)));
    }
    // The start of sw_local_cluster_options. Fields that are left off are defaults.
    var options = sw.arena.allocate(JAVA_LONG, 4);
    options.set(JAVA_LONG, 0, options.byteSize()); // struct_size
    options.set(JAVA_INT, 8, 1); // workers
    options.set(ADDRESS, 16, words); // worker_command
    options.set(JAVA_LONG, 24, command.size()); // worker_command_count

    var cluster = sw.get("cluster", "sw_cluster_start_local", options);
    var coordinator = sw.get("coordinator", "sw_coordinator_create", cluster, NULL);
    var square = sw.get("function", "sw_function_from_name", "square");
    var seven = sw.arena.allocateFrom(ADDRESS, sw.get("value", "sw_value_create_int", 7));
    var args = sw.get("value", "sw_value_create_tuple", seven, 1);
    double forever = Shardwise.FOREVER;
    var later =
        sw.get("remote_value", "sw_coordinator_schedule", coordinator, square, args, NULL, forever);
    var result = sw.get("value", "sw_remote_value_get", later, forever);
    return new long[] {sw.call(JAVA_LONG, "sw_value_int", result)};
  }

  static void serve(Shardwise sw) throws ReflectiveOperationException {
    var square = sw.function("square", (in, _, args) -> in.item(args, 0) * in.item(args, 0));
    sw.run("sw_register_function", "square", square);
    var server = sw.get("server", "sw_server_create", Shardwise.ROLE_FROM_ENV, "", NULL);
    sw.run("sw_server_run", server, Shardwise.FOREVER, sw.arena.allocate(1));
  }

  static void check(String name, long[] got, long... want) {
    if (!Arrays.equals(got, want)) {
      throw new AssertionError(name + " gave " + Arrays.toString(got));
    }
    System.out.println(name + " " + Arrays.toString(got));
  }

  public static void main(String[] args) throws ReflectiveOperationException {
    if (args.length == 0) {
      System.err.println("usage: java Tour.java /path/to/libshardwise.so");
      System.exit(2);
    }
    Shardwise.load(Path.of(args[0]));
    try (var sw = new Shardwise()) {
      if (args.length > 1 && args[1].equals("worker")) {
        serve(sw);
        return;
      }
      check("reshard", reshard(sw), 2, 3, 6, 7);
      check("variable", updateVariable(sw), 11, 22);
      check("dataset", iterate(sw), 3, 7, 9);
      check("all-reduce", allReduce(sw), 10, 10, 10, 10);
      check("schedule", schedule(sw), 49);
    }
  }
}
