// The writers of formats whose tensors are whole: .npy, .npz, safetensors and Hugging Face folders.

#ifndef SHARDWISE_CC_RESHARD_WRITERS_WHOLE_WRITERS_H_
#define SHARDWISE_CC_RESHARD_WRITERS_WHOLE_WRITERS_H_

#include <memory>

#include "cc/reshard/writers/writer.h"

namespace shardwise {

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeWholeWriter(Format format,
                                                              const ArrayList& arrays,
                                                              const WriteOptions& options);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_WRITERS_WHOLE_WRITERS_H_
