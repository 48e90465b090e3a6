#include "c_api/layout/handles.h"
#include "c_api/tpu/handles.h"
#include "cc/collective/function_group.h"
#include "cc/collective/mesh_group.h"
#include "cc/collective/mpi/mpi_group.h"

namespace shardwise::c_api {

extern "C" {

sw_error* sw_mpi_world(const char* library_folder, size_t library_folder_size, sw_group** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view folder,
                        StringArg(library_folder, library_folder_size, "library_folder"));
    return Give(MpiWorld(std::string(folder)), out);
  });
}

sw_error* sw_group_from_mpi_comm(const void* comm_address, sw_group** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(comm_address, out);
    return Give(MpiGroupFromCommunicator(comm_address), out);
  });
}

sw_error* sw_group_create(int32_t rank, int32_t size, const sw_function* all_to_all,
                          sw_group** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(all_to_all, out);
    return Give(GroupFromFunction(rank, size, Unwrap(all_to_all)), out);
  });
}

int32_t sw_group_rank(const sw_group* group) {
  return group == nullptr ? 0 : Unwrap(group)->rank();
}

int32_t sw_group_size(const sw_group* group) {
  return group == nullptr ? 0 : Unwrap(group)->size();
}

sw_error* sw_group_barrier(const sw_group* group) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(group);
    return Unwrap(group)->Agree("barrier");
  });
}

sw_error* sw_group_fail(const sw_group* group, const sw_error* failure) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(group, failure);
    return Unwrap(group)->Agree("failure", ErrorStatus(failure));
  });
}

uint64_t sw_group_exchange_count(const sw_group* group) {
  return group == nullptr ? 0 : Unwrap(group)->exchanges();
}

void sw_group_release(sw_group* group) { Release(group); }

sw_error* sw_mesh_create_on_group(const sw_mesh* mesh, const sw_group* group, const int32_t* ranks,
                                  size_t num_ranks, sw_mesh** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(mesh, group, out);
    SW_ASSIGN_OR_RETURN(const absl::Span<const int32_t> listed,
                        ArrayArg(ranks, num_ranks, "ranks"));
    return Give(MeshOnGroup(Unwrap(mesh), Unwrap(group), listed), out);
  });
}

sw_error* sw_mesh_group(const sw_mesh* mesh, sw_group** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(mesh, out);
    return GiveOrNull(GroupOf(Unwrap(mesh)), out);
  });
}

sw_error* sw_mesh_rank_of_position(const sw_mesh* mesh, int64_t position, int32_t* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(mesh, out);
    SW_RETURN_IF_ERROR(Unwrap(mesh).CheckPosition(position));
    *out = RankOfPosition(Unwrap(mesh), position);
    return absl::OkStatus();
  });
}

}  // extern "C"

}  // namespace shardwise::c_api
