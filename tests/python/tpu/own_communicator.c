/* Run on 4 ranks: the program owns MPI, without thread support, and hands over half of the world.
 */

#include "mpi_abi.h"
#include "shardwise/shardwise.h"
#include "tests/c/check.h"

/* Sums `*rank` over all replicas. */
static sw_error* sum_ranks(void* rank, const sw_scope* scope, const sw_value* args,
                           sw_value** out) {
  sw_replica* replica;
  sw_tensor* mine;
  sw_tensor* sum;
  (void)args;
  CHECK_OK(sw_enclosing_tpu_context(scope, &replica));
  CHECK_OK(sw_tensor_create(SW_DTYPE_INT32, NULL, 0, rank, sizeof(int32_t), &mine));
  CHECK_OK(sw_replica_collective(replica, SW_COLLECTIVE_ALL_REDUCE, mine, NULL, &sum));
  CHECK_OK(sw_value_create_int(*(const int32_t*)sw_tensor_data(sum), out));
  sw_tensor_release(sum);
  sw_tensor_release(mine);
  sw_replica_release(replica);
  return NULL;
}

int main(int argc, char** argv) {
  int rank;
  MPI_Comm half;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);

  sw_group* group;
  sw_mesh* grid;
  sw_mesh* mesh;
  sw_function* function;
  sw_value* sums;
  CHECK_OK(sw_group_from_mpi_comm(&half, &group));
  MPI_Comm_free(&half);
  CHECK(sw_group_rank(group) == rank / 2 && sw_group_size(group) == 2);
  CHECK_OK(sw_mesh_parse(TEXT("x=6"), &grid));
  CHECK_OK(sw_mesh_create_on_group(grid, group, NULL, 0, &mesh));
  CHECK_OK(sw_function_create(NULL, 0, sum_ranks, &rank, NULL, &function));
  CHECK_OK(sw_replicate(NULL, function, mesh, NULL, &sums));
  CHECK(sw_value_count(sums) == 3);
  CHECK(sw_value_int(sw_value_item(sums, 2)) == (rank % 2 == 0 ? 3 * (0 + 2) : 3 * (1 + 3)));

  MPI_Finalize();
  CHECK_ERROR(sw_group_barrier(group), SW_CODE_UNAVAILABLE, "finalized");
  sw_value_release(sums);
  sw_function_release(function);
  sw_mesh_release(mesh);
  sw_mesh_release(grid);
  sw_group_release(group);
  return 0;
}
