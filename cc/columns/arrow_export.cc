// Columns as Arrow arrays that share their memory.

#include <memory>
#include <utility>

#include "cc/base/status.h"
#include "cc/columns/arrow.h"
#include "cc/columns/arrow_formats.h"
#include "cc/columns/ragged.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise {
namespace {

// One array of the result. Its buffers leave out the first, since nothing is null.
struct Exported {
  std::string format;
  int64_t length = 0;
  std::vector<Tensor> buffers = {};
  std::vector<Exported> children = {};
  std::string name = "item";
};

absl::StatusOr<Tensor> PackBits(const Tensor& flags) {
  SW_ASSIGN_OR_RETURN(Tensor bits, Tensor::Zeros(DType::kUint8, {(flags.num_elements() + 7) / 8}));
  for (int64_t i = 0; i < flags.num_elements(); ++i) {
    if (flags.data()[i] != 0) bits.as<uint8_t>()[i / 8] |= 1U << (i % 8);
  }
  return bits;
}

absl::StatusOr<Exported> DescribeTensor(const Tensor& tensor) {
  SW_ASSIGN_OR_RETURN(Tensor dense, MakeContiguous(tensor));
  if (dense.rank() > 1) {
    Shape flat = ToShape(ShapeView(dense.shape()).subspan(1));
    flat[0] *= dense.shape()[0];
    SW_ASSIGN_OR_RETURN(Exported items, DescribeTensor(dense.Reshape(flat)));
    return Exported{
        absl::StrCat("+w:", dense.shape()[1]), dense.shape()[0], {}, {std::move(items)}};
  }
  if (dense.dtype() == DType::kBool) {
    SW_ASSIGN_OR_RETURN(dense, PackBits(dense));
  }
  for (const arrow::NumberFormat& known : arrow::kNumberFormats) {
    if (known.dtype == tensor.dtype()) return Exported{known.format, tensor.shape()[0], {dense}};
  }
  return InvalidArgument("Arrow has no type for ", DTypeName(tensor.dtype()), "; cast it first");
}

absl::StatusOr<Exported> Describe(const Value& value) {
  if (value.is_tensor() && value.tensor().rank() > 0) return DescribeTensor(value.tensor());
  if (const auto ragged = value.object<Ragged>()) {
    const bool wide = ragged->offsets().dtype() == DType::kInt64;
    if (ragged->kind() == Ragged::Kind::kLists) {
      SW_ASSIGN_OR_RETURN(Exported items, Describe(ragged->values()));
      return Exported{wide ? "+L" : "+l", ragged->size(), {ragged->offsets()}, {std::move(items)}};
    }
    const char* letters = ragged->kind() == Ragged::Kind::kText ? "uU" : "zZ";
    return Exported{std::string(1, letters[wide ? 1 : 0]),
                    ragged->size(),
                    {ragged->offsets(), ragged->values().tensor()}};
  }
  if (value.keys().empty()) {
    return InvalidArgument("Arrow takes arrays, strings and lists, and dicts of them, not ",
                           value.ToString());
  }
  Exported record{"+s"};
  for (size_t i = 0; i < value.keys().size(); ++i) {
    SW_ASSIGN_OR_RETURN(Exported field, Describe(value.items()[i]));
    if (i > 0 && field.length != record.length) {
      return InvalidArgument("Arrow needs as many rows in every column, not ", value.ToString());
    }
    record.length = field.length;
    field.name = value.keys()[i];
    record.children.push_back(std::move(field));
  }
  return record;
}

// What a struct of the result owns. Its consumer may move a child out, and keep it for longer.
template <typename Struct>
struct Holder {
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  explicit Holder(const Exported& from)
      : format(from.format), name(from.name), children(from.children.size()) {
    for (Struct& child : children) pointers.push_back(&child);
  }
  ~Holder() {
    for (Struct& child : children) {
      if (child.release != nullptr) child.release(&child);
    }
  }

  static void Give(std::unique_ptr<Holder> holder, Struct& out) {
    out.n_children = static_cast<int64_t>(holder->children.size());
    out.children = holder->pointers.data();
    out.private_data = holder.release();
    out.release = [](Struct* given) {
      delete static_cast<Holder*>(given->private_data);
      given->release = nullptr;
    };
  }

  std::string format;
  std::string name;
  std::vector<Tensor> tensors;
  std::vector<const void*> buffers = {nullptr};
  std::vector<Struct> children;
  std::vector<Struct*> pointers;
};

// If it throws, whatever it made is freed, and neither struct is written.
void Write(const Exported& from, ArrowSchema& schema, ArrowArray& array) {
  auto type = std::make_unique<Holder<ArrowSchema>>(from);
  auto data = std::make_unique<Holder<ArrowArray>>(from);
  data->tensors = from.buffers;
  for (const Tensor& buffer : from.buffers) data->buffers.push_back(buffer.data());
  for (size_t i = 0; i < from.children.size(); ++i) {
    Write(from.children[i], type->children[i], data->children[i]);
  }
  schema = {};
  schema.format = type->format.c_str();
  schema.name = type->name.c_str();
  schema.flags = ARROW_FLAG_NULLABLE;  // As other libraries' types are, so that they are equal.
  array = {};
  array.length = from.length;
  array.n_buffers = static_cast<int64_t>(data->buffers.size());
  array.buffers = data->buffers.data();
  Holder<ArrowSchema>::Give(std::move(type), schema);
  Holder<ArrowArray>::Give(std::move(data), array);
}

}  // namespace

absl::Status ExportArrow(const Value& columns, ArrowSchema& schema, ArrowArray& array) {
  SW_ASSIGN_OR_RETURN(Exported exported, Describe(columns));
  exported.name = "";
  Write(exported, schema, array);
  return absl::OkStatus();
}

}  // namespace shardwise
