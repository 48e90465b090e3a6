#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "tools/cli/checkpoint/common.h"

namespace shardwise::cli {
namespace {

using OwnedLayout = Owned<sw_layout, sw_layout_release>;

std::vector<int64_t> ParseShape(const std::string& text) {
  std::vector<int64_t> shape;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of(",x", start), text.size());
    start = std::min(text.find_first_not_of(' ', start), end);
    int64_t extent = -1;
    const char* stop = std::from_chars(text.data() + start, text.data() + end, extent).ptr;
    if (extent < 0 || stop != text.data() + end) {
      throw UsageError("--shape takes extents such as 8,8, not '" + text + "'");
    }
    shape.push_back(extent);
    start = end + 1;
  }
  return shape;
}

Row Placement(const sw_value* tensor) {
  const std::string mesh(TextOf(Entry(tensor, "mesh")));
  const std::string spec(TextOf(Entry(tensor, "layout")));
  if (!mesh.empty()) {
    const bool replicated = spec.find_first_not_of("-,") == std::string::npos;
    return {(replicated ? "replicated" : spec) + " on " + mesh};
  }
  const int64_t shards = sw_value_int(Entry(tensor, "shards"));
  return {shards > 1 ? Plural(shards, "shard") : "whole"};
}

void PrintTables(const sw_value* tables) {
  for (size_t i = 0; i < sw_value_count(tables); ++i) {
    const auto count = [&](const char* key) {
      return sw_value_int(Entry(sw_value_item(tables, i), key));
    };
    std::cout << (i == 0 ? "\n" : "") << "table " << Printable(sw_value_key(tables, i, nullptr))
              << ": " << Plural(count("rows"), "row") << " of " << count("dim") << ", "
              << FormatBytes(count("bytes")) << ", " << Plural(count("steps"), "step") << ", "
              << Plural(count("admissions"), "admission") << ", "
              << Plural(count("evictions"), "eviction") << '\n';
  }
}

OwnedValue ListValue(const std::vector<OwnedValue>& items) {
  const std::vector<const sw_value*> borrowed(items.begin(), items.end());
  OwnedValue list;
  Check(sw_value_create_list(borrowed.data(), borrowed.size(), list.out()));
  return list;
}

class Show : public Command {
  void Declare(Flags& flags) override {
    flags.Optional("PATH", &path_, "A checkpoint of any format, whose tensors to list");
    flags.Optional("--tensor NAME", &tensor_, "Draw this tensor of the checkpoint");
    flags.Optional("--shape SHAPE", &shape_, "Draw an array of this shape, such as 8,8");
    flags.Optional("--mesh MESH", &mesh_, "on this mesh, such as x=2,y=4");
    flags.Optional("--layout SPEC", &spec_, "with this layout, such as x,y");
    flags.Optional("--svg FILE", &svg_, "Also write the picture as SVG");
    flags.Optional("--json", &json_, "Print JSON");
    input_.Declare(flags);
    flags.Footer(
        "  shardwise show gpt2-tp4\n  shardwise show --shape 8,8 --mesh x=2,y=4 --layout x,y");
  }

  void Run() override {
    if (mesh_.empty() != spec_.empty()) throw UsageError("--mesh and --layout go together");
    if (path_.empty()) {
      if (mesh_.empty()) throw UsageError("give a checkpoint's PATH, or --mesh and --layout");
      if (!tensor_.empty()) throw UsageError("--tensor needs a checkpoint's PATH");
      const OwnedLayout layout = ParseLayout();
      Draw(layout, shape_.empty() ? ExampleShape(layout) : ParseShape(shape_));
      return;
    }
    if (!shape_.empty()) throw UsageError("a checkpoint's tensors have shapes; leave out --shape");
    OwnedValue facts;
    Check(sw_checkpoint_describe(input_.Open(path_), facts.out()));
    if (tensor_.empty() && mesh_.empty() && svg_.empty()) {
      List(facts);
    } else {
      DrawTensor(Entry(facts, "tensors"));
    }
  }

  void List(const sw_value* facts) const {
    if (json_) {
      std::cout << ToJson(facts) << '\n';
      return;
    }
    std::cout << path_ << ": " << TextOf(Entry(facts, "format")) << ", "
              << Plural(CountOf(facts, "tensors"), "tensor") << ", "
              << FormatBytes(sw_value_int(Entry(facts, "bytes"))) << ", in "
              << Plural(CountOf(facts, "files"), "file") << '\n';
    if (const sw_value* job = Entry(facts, "job"); !TextOf(Entry(job, "checkpoint")).empty()) {
      const int64_t increments = sw_value_int(Entry(job, "increments"));
      std::cout << "  a job's checkpoint " << Printable(TextOf(Entry(job, "checkpoint"))) << ": "
                << (increments == 0 ? "whole"
                                    : "a whole one and " + Plural(increments, "increment"))
                << '\n';
    }
    const sw_value* metadata = Entry(facts, "metadata");
    for (size_t i = 0; i < sw_value_count(metadata); ++i) {
      std::cout << "  " << Printable(sw_value_key(metadata, i, nullptr)) << ": "
                << Printable(TextOf(sw_value_item(metadata, i))) << '\n';
    }
    std::cout << '\n';
    PrintTensors(facts, {"layout"}, Placement);
    PrintTables(Entry(facts, "tables"));
  }

  // With the layout that was asked for, or else the one that it has.
  void DrawTensor(const sw_value* tensors) {
    if (tensor_.empty() && sw_value_count(tensors) != 1) {
      throw UsageError("say which tensor to draw, with --tensor NAME");
    }
    const sw_value* tensor = tensor_.empty() ? sw_value_item(tensors, 0) : Entry(tensors, tensor_);
    if (tensor == nullptr) throw Failure(path_ + " has no tensor '" + tensor_ + "'");
    if (mesh_.empty()) {
      mesh_ = TextOf(Entry(tensor, "mesh"));
      spec_ = TextOf(Entry(tensor, "layout"));
    }
    if (mesh_.empty()) throw UsageError("it has no layout of its own; give --mesh and --layout");
    Draw(ParseLayout(), Extents(Entry(tensor, "shape")));
  }

  OwnedLayout ParseLayout() const {
    OwnedLayout layout;
    CheckUsage(sw_layout_parse(ParseMeshFlag(mesh_), spec_.data(), spec_.size(),
                               ParseSplitFlag(input_.split()), layout.out()));
    return layout;
  }

  static std::vector<int64_t> ExampleShape(const sw_layout* layout) {
    OwnedValue shape;
    Check(sw_layout_example_shape(layout, shape.out()));
    return Extents(shape);
  }

  void Draw(const sw_layout* layout, const std::vector<int64_t>& shape) const {
    const auto picture = [&](sw_picture kind) {
      OwnedValue text;
      Check(sw_layout_draw(layout, shape.data(), shape.size(), kind, text.out()));
      return std::string(TextOf(text));
    };
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
    const bool color = isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
    const std::string text = picture(color ? SW_PICTURE_COLOR_TEXT : SW_PICTURE_TEXT);
    if (!svg_.empty()) {
      const std::string svg = picture(SW_PICTURE_SVG);
      std::ofstream file(svg_);
      if (!(file << svg).flush()) throw Failure("cannot write " + svg_);
    }
    std::cout << (json_ ? ToJson(Describe(layout, shape)) + '\n' : text);
  }

  OwnedValue Describe(const sw_layout* layout, const std::vector<int64_t>& shape) const {
    const OwnedMesh mesh = ParseMeshFlag(mesh_);
    std::vector<OwnedValue> boxes(sw_mesh_size(mesh));
    for (size_t position = 0; position < boxes.size(); ++position) {
      Owned<sw_box_list, sw_box_list_release> list;
      Check(sw_layout_boxes(layout, shape.data(), shape.size(), static_cast<int64_t>(position),
                            list.out()));
      Check(sw_box_list_describe(list, boxes[position].out()));
    }
    std::vector<OwnedValue> extents;
    extents.reserve(shape.size());
    for (const int64_t extent : shape) extents.push_back(IntValue(extent));
    OwnedValue spec;
    Check(sw_layout_format(layout, spec.out()));
    return DictValue({{"shape", ListValue(extents)},
                      {"mesh", TextValue(mesh_)},
                      {"layout", spec},
                      {"boxes", ListValue(boxes)}});
  }

  std::string path_;
  std::string tensor_;
  std::string shape_;
  std::string mesh_;
  std::string spec_;
  std::string svg_;
  InputFlags input_;
  bool json_ = false;
};

const Registration<Show> kShow("show", "List a checkpoint's tensors, or draw a layout");

}  // namespace
}  // namespace shardwise::cli
