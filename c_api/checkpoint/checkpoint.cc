#include "shardwise/checkpoint.h"

#include <memory>
#include <string>

#include "c_api/checkpoint/handles.h"
#include "c_api/dtensor/handles.h"
#include "c_api/layout/handles.h"
#include "cc/formats/json.h"
#include "cc/formats/safetensors.h"
#include "cc/reshard/reshard.h"
#include "cc/reshard/rules/shipped_rules.h"
#include "cc/reshard/verify.h"

namespace shardwise::c_api {
namespace {

absl::StatusOr<std::string> PathArg(const char* path, size_t size) {
  SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(path, size, "path"));
  return std::string(text);
}

absl::StatusOr<OpenOptions> OpenOptionsArg(const sw_checkpoint_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_checkpoint_options read, ReadOptions(given));
  OpenOptions options;
  if (read.rules != nullptr) options.ranks = Unwrap(read.rules);
  options.skip_unsupported = read.skip_unsupported != 0;
  if (read.untyped_dtype != 0) {
    SW_ASSIGN_OR_RETURN(options.untyped, DTypeFromNumber(read.untyped_dtype));
  }
  return options;
}

absl::StatusOr<ReshardOptions> ReshardOptionsArg(const sw_reshard_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_reshard_options read, ReadOptions(given));
  ReshardOptions options;
  if (read.rules != nullptr) options.rules = Unwrap(read.rules);
  options.dry_run = read.dry_run != 0;
  if (read.memory != 0) options.write.memory = read.memory;
  if (read.max_file_size != 0) options.write.max_file_size = read.max_file_size;
  options.write.replace = read.force != 0;
  options.write.sync = read.no_sync == 0;
  options.write.compress = read.compress != 0;
  options.write.progress = ProgressArg(read.progress);
  SW_RETURN_IF_ERROR(CheckReserved(read.reserved_2));
  SW_ASSIGN_OR_RETURN(options.casts, StringsArg(read.casts, nullptr, read.casts_count, "casts"));
  SW_ASSIGN_OR_RETURN(options.renames,
                      StringsArg(read.renames, nullptr, read.renames_count, "renames"));
  SW_ASSIGN_OR_RETURN(const absl::string_view stages,
                      StringArg(read.stages, read.stages_size, "stages"));
  SW_ASSIGN_OR_RETURN(const absl::string_view experts,
                      StringArg(read.experts, read.experts_size, "experts"));
  options.dealing = {std::string(stages), std::string(experts)};
  options.strict = read.strict != 0;
  return options;
}

// Gives both or neither. `out_second` may be null.
absl::Status GiveBoth(Value first, Value second, sw_value** out, sw_value** out_second) {
  sw_value* made = nullptr;
  SW_RETURN_IF_ERROR(Give(std::move(first), &made));
  std::unique_ptr<sw_value, void (*)(sw_value*)> owner(made, Release<sw_value>);
  if (out_second != nullptr) SW_RETURN_IF_ERROR(Give(std::move(second), out_second));
  *out = owner.release();
  return absl::OkStatus();
}

}  // namespace

ProgressCallback ProgressArg(const sw_function* progress) {
  if (progress == nullptr) return nullptr;
  return [function = Unwrap(progress), scope = CurrentScope()](int64_t done, int64_t total) {
    return function->Call(scope, Value::Tuple({Value::Int(done), Value::Int(total)})).status();
  };
}

absl::StatusOr<SaveOptions> SaveOptionsArg(const sw_save_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_save_options read, ReadOptions(given));
  SaveOptions options;
  if (read.metadata != nullptr) {
    SW_ASSIGN_OR_RETURN(options.metadata, MetadataFromValue(Unwrap(read.metadata)));
  }
  options.sync = read.no_sync == 0;
  options.force = read.force != 0;
  options.progress = ProgressArg(read.progress);
  if (read.outline != nullptr) options.outline = Unwrap(read.outline);
  return options;
}

absl::Status RestoreWithOptions(const sw_restore_options* given, Restoring restore, sw_value** out,
                                sw_value** out_warnings) {
  SW_ASSIGN_OR_RETURN(const sw_restore_options read, ReadOptions(given));
  Warnings warnings;
  SW_ASSIGN_OR_RETURN(Value restored, restore({ProgressArg(read.progress), read.strict != 0,
                                               read.big_ints_as_text != 0, &warnings}));
  return GiveBoth(std::move(restored), TextsToValue(warnings), out, out_warnings);
}

extern "C" {

sw_error* sw_rules_create(const sw_mesh* mesh, const char* const* lines, const size_t* line_sizes,
                          size_t count, sw_split split, sw_rules** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(mesh, out);
    SW_ASSIGN_OR_RETURN(const auto texts, StringsArg(lines, line_sizes, count, "lines"));
    if (split < SW_SPLIT_EVEN || split > SW_SPLIT_GROUPED) {
      return InvalidArgument("unknown split rule ", split);
    }
    return Give(Rules::Create(Unwrap(mesh), texts, static_cast<SplitRule>(split)), out);
  });
}

sw_error* sw_rules_with_file(const sw_rules* rules, const char* path, size_t path_size,
                             sw_rules** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(rules, out);
    SW_ASSIGN_OR_RETURN(const std::string file, PathArg(path, path_size));
    Rules more = Unwrap(rules);
    SW_RETURN_IF_ERROR(more.AddFile(file));
    return Give(std::move(more), out);
  });
}

sw_error* sw_rules_shipped(sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(DescribeShippedRules(), out);
  });
}

void sw_rules_release(sw_rules* rules) { Release(rules); }

sw_error* sw_checkpoint_exists(const char* path, size_t path_size, uint8_t* out_exists) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out_exists);
    SW_ASSIGN_OR_RETURN(const std::string place, PathArg(path, path_size));
    SW_ASSIGN_OR_RETURN(const bool exists, CheckpointExists(place));
    *out_exists = static_cast<uint8_t>(exists);
    return absl::OkStatus();
  });
}

sw_error* sw_checkpoint_open(const char* path, size_t path_size,
                             const sw_checkpoint_options* options, sw_checkpoint** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const std::string place, PathArg(path, path_size));
    SW_ASSIGN_OR_RETURN(const OpenOptions how, OpenOptionsArg(options));
    return Give(OpenCheckpoint(place, how), out);
  });
}

sw_error* sw_checkpoint_open_memory(const void* data, size_t data_size, const char* name,
                                    size_t name_size, const sw_checkpoint_options* options,
                                    sw_checkpoint** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view bytes, StringArg(data, data_size, "data"));
    SW_ASSIGN_OR_RETURN(const absl::string_view called, StringArg(name, name_size, "name"));
    SW_ASSIGN_OR_RETURN(const OpenOptions how, OpenOptionsArg(options));
    return Give(OpenCheckpointInMemory(std::string(called), std::string(bytes), how), out);
  });
}

void sw_checkpoint_release(sw_checkpoint* checkpoint) { Release(checkpoint); }

sw_error* sw_checkpoint_describe(const sw_checkpoint* checkpoint, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(checkpoint, out);
    return Give(Unwrap(checkpoint).Describe(), out);
  });
}

sw_error* sw_checkpoint_read(const sw_checkpoint* checkpoint, const char* name, size_t name_size,
                             const sw_function* progress, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(checkpoint, out);
    SW_ASSIGN_OR_RETURN(const absl::string_view key, StringArg(name, name_size, "name"));
    return Give(Unwrap(checkpoint).Read(key, ProgressArg(progress)), out);
  });
}

sw_error* sw_checkpoint_read_sharded(const sw_checkpoint* checkpoint, const char* name,
                                     size_t name_size, const sw_layout* layout,
                                     const sw_function* progress, sw_dtensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(checkpoint, layout, out);
    SW_ASSIGN_OR_RETURN(const absl::string_view key, StringArg(name, name_size, "name"));
    return Give(ReadDTensor(Unwrap(checkpoint), key, Unwrap(layout), ProgressArg(progress)), out);
  });
}

sw_error* sw_checkpoint_read_state(const sw_checkpoint* checkpoint, const sw_function* progress,
                                   sw_value** out, sw_value** out_outline) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(checkpoint, out);
    SW_ASSIGN_OR_RETURN(LoadedState loaded, LoadState(Unwrap(checkpoint), ProgressArg(progress)));
    return GiveBoth(std::move(loaded.state), std::move(loaded.outline), out, out_outline);
  });
}

sw_error* sw_checkpoint_reshard(const sw_checkpoint* checkpoint, const char* path, size_t path_size,
                                const sw_reshard_options* options, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(checkpoint, out);
    SW_ASSIGN_OR_RETURN(const std::string place, PathArg(path, path_size));
    SW_ASSIGN_OR_RETURN(const ReshardOptions how, ReshardOptionsArg(options));
    return Give(ReshardCheckpoint(Unwrap(checkpoint), place, how), out);
  });
}

sw_error* sw_checkpoint_verify(const sw_checkpoint* checkpoint, const sw_checkpoint* against,
                               const sw_function* progress, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(checkpoint, out);
    const Checkpoint* other = against != nullptr ? &Unwrap(against) : nullptr;
    return Give(VerifyCheckpoint(Unwrap(checkpoint), other, ProgressArg(progress)), out);
  });
}

sw_error* sw_save(const sw_scope* scope, const char* path, size_t path_size, const sw_value* state,
                  const sw_save_options* options) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(state);
    SW_ASSIGN_OR_RETURN(const std::string place, PathArg(path, path_size));
    SW_ASSIGN_OR_RETURN(const SaveOptions how, SaveOptionsArg(options));
    return Save(ScopeArg(scope), place, Unwrap(state), how);
  });
}

sw_error* sw_restore(const sw_scope* scope, const char* path, size_t path_size,
                     const sw_value* state, const sw_function* progress, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(state, out);
    SW_ASSIGN_OR_RETURN(const std::string place, PathArg(path, path_size));
    return Give(Restore(ScopeArg(scope), place, Unwrap(state), {ProgressArg(progress)}), out);
  });
}

sw_error* sw_restore_with_options(const sw_scope* scope, const char* path, size_t path_size,
                                  const sw_value* state, const sw_restore_options* options,
                                  sw_value** out, sw_value** out_warnings) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(state, out);
    SW_ASSIGN_OR_RETURN(const std::string place, PathArg(path, path_size));
    const auto restore = [&](const RestoreOptions& how) {
      return Restore(ScopeArg(scope), place, Unwrap(state), how);
    };
    return RestoreWithOptions(options, restore, out, out_warnings);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
