// A tour of Shardwise from Go, without cgo:
//
//	go run . /path/to/libshardwise.so
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// reshard moves a matrix from rows to columns, and returns the second device's shard.
func reshard(b *block) []int64 {
	mesh := b.get("mesh", "sw_mesh_parse", "x=2")
	byRows := b.get("layout", "sw_layout_parse", mesh, "x,-", 0)
	byColumns := b.get("layout", "sw_layout_parse", mesh, "-,x", 0)
	matrix := b.tensor([]int64{2, 4}, 0, 1, 2, 3, 4, 5, 6, 7)
	rows := b.get("dtensor", "sw_dtensor_from_array", matrix, byRows, false)
	columns := b.get("dtensor", "sw_dtensor_relayout", rows, null, byColumns, 0)
	return b.elements(b.get("tensor", "sw_dtensor_component", columns, null, 1))
}

func updateVariable(b *block) []int64 {
	v := b.get("variable", "sw_variable_create_from_tensor", null, b.tensor([]int64{2}, 1, 2), null)
	b.do("sw_variable_run", v, null, opAssignAdd, null, b.tensor([]int64{2}, 10, 20), false, null)
	return b.elements(b.get("tensor", "sw_variable_run", v, null, opReadValue, null, null, false))
}

// iterate returns the last number of each batch.
func iterate(b *block) (lasts []int64) {
	numbers := b.get("dataset", "sw_dataset_range", 0, 10, 1)
	batches := b.get("dataset", "sw_dataset_batch", numbers, 4, false)
	iterator := b.get("iterator", "sw_dataset_iterate", batches)
	for {
		batch := b.get("value", "sw_iterator_next", iterator, null)
		if end := (*Error)(nil); errors.As(b.err, &end) {
			if end.Code == codeOutOfRange {
				b.err = nil
			}
			return lasts
		}
		lasts = append(lasts, slices.Max(b.elements(call[handle]("sw_value_tensor", batch))))
	}
}

// allReduce runs each replica as a goroutine. A replica is a handle, and is tied to no thread.
func allReduce(b *block) []int64 {
	mesh := b.get("mesh", "sw_mesh_parse", "x=4")
	run := b.get("replicas", "sw_replicas_create", null, mesh, null, null)
	sums := make([][]int64, call[int]("sw_replicas_count", run))
	failures := make([]error, len(sums))
	var group sync.WaitGroup
	for i := range sums {
		group.Add(1)
		go func() {
			defer group.Done()
			var b block
			replica := b.get("replica", "sw_replicas_open", run, i)
			mine := b.tensor([]int64{1}, 1+call[int64]("sw_replica_id", replica))
			sum := b.get("tensor", "sw_replica_collective", replica, collectiveAllReduce, mine, null)
			sums[i] = b.elements(sum)
			b.do("sw_replica_finish", replica, null)
			failures[i] = b.close() // Releasing an unfinished replica tells the others.
		}()
	}
	group.Wait()
	b.err = errors.Join(b.err, errors.Join(failures...))
	b.do("sw_replicas_join", run, forever, new(bool))
	return slices.Concat(sums...)
}

// localClusterOptions is the start of sw_local_cluster_options. Fields left off are defaults.
type localClusterOptions struct {
	structSize                uintptr
	workers, parameterServers int32
	workerCommand             **byte
	workerCommandCount        int
}

// schedule starts this program again as a worker, and has it square a number.
func schedule(b *block) []int64 {
	var pins runtime.Pinner
	defer pins.Unpin()
	var command []*byte
	for _, word := range []string{os.Args[0], os.Args[1], "worker"} {
		command = append(command, unsafe.StringData(word+"\x00"))
		pins.Pin(command[len(command)-1])
	}
	pins.Pin(&command[0])
	options := localClusterOptions{workers: 1, workerCommand: &command[0], workerCommandCount: 3}
	options.structSize = unsafe.Sizeof(options)

	cluster := b.get("cluster", "sw_cluster_start_local", &options)
	coordinator := b.get("coordinator", "sw_coordinator_create", cluster, null)
	square := b.get("function", "sw_function_from_name", "square")
	args := b.get("value", "sw_value_create_tuple", []handle{b.get("value", "sw_value_create_int", 7)})
	later := b.get("remote_value", "sw_coordinator_schedule", coordinator, square, args, null, forever)
	return []int64{call[int64]("sw_value_int", b.get("value", "sw_remote_value_get", later, forever))}
}

func serve() error {
	square := purego.NewCallback(func(_ uintptr, _, args handle, out *handle) handle {
		n := call[int64]("sw_value_int", call[handle]("sw_value_item", args, 0))
		return call[handle]("sw_value_create_int", n*n, out)
	})
	var b block
	function := b.get("function", "sw_function_create", "square", square, null, null)
	b.do("sw_register_function", "square", function)
	b.do("sw_server_run", b.get("server", "sw_server_create", roleFromEnv, "", null), forever, new(bool))
	return b.close()
}

func check(name string, step func(*block) []int64, want ...int64) {
	var b block
	got := step(&b)
	if err := b.close(); err != nil {
		log.Fatalf("%s: %v", name, err)
	}
	if !slices.Equal(got, want) {
		log.Fatalf("%s: got %v, want %v", name, got, want)
	}
	fmt.Println(name, got)
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: go run . /path/to/libshardwise.so")
	}
	if err := load(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	if slices.Contains(os.Args[2:], "worker") {
		if err := serve(); err != nil {
			log.Fatal(err)
		}
		return
	}
	check("reshard", reshard, 2, 3, 6, 7)
	check("variable", updateVariable, 11, 22)
	check("dataset", iterate, 3, 7, 9)
	check("all-reduce", allReduce, 10, 10, 10, 10)
	check("schedule", schedule, 49)
}
