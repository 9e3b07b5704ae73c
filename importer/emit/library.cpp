// Finds which of the library's headers a model needs, and reads them for copying into its folder.
#include "emit/library.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "graph/elementwise.hpp"
#include "graph/layers.hpp"
#include "graph/packing.hpp"

namespace etch::importer {
namespace {

// The header that declares each `etch::` name that generated code may use. Views and `assign` are
// left out, since every model includes them. An entry also covers the names nested inside it.
constexpr std::pair<std::string_view, std::string_view> declarations[] = {
    {"core/storage_types",
     "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float8e8m0 float4e2m1 int4 uint4 int2 "
     "uint2"},
    {"expr/functions",
     "fn fmod mod square reciprocal sqrt abs sign max min clip round floor ceil is_nan is_inf "
     "logical_xor exp expm1 log log1p tanh erf sin cos tan asin acos atan sinh cosh asinh acosh "
     "atanh pow relu leaky_relu hard_sigmoid hard_swish softsign sigmoid silu softplus mish elu "
     "gelu gelu_tanh"},
    {"expr/operators", "cast where"},
    {"expr/reductions",
     "sum mean product reduce_max reduce_min argmax argmin last_argmax last_argmin any all"},
    {"expr/slices", "slice subrange broadcast quantised::lookup_each"},
    {"kernels/pack", "packed"},
    {"kernels/quantised/compressed", "quantised::encoded"},
    {"kernels/winograd/weights", "winograd"},
    {"ops/conv", "conv quantised::dense"},
    {"ops/copy_bits", "copy_bits"},
    {"ops/coupling", "couple_pairs"},
    {"ops/cumulative", "cumulative"},
    {"ops/determinant", "determinant"},
    {"ops/fourier", "stft"},
    {"ops/gather", "gather gather_nd gather_elements"},
    {"ops/integer_recurrent",
     "quantised::gru quantised::lstm quantised::state_from_bytes quantised::bytes_from_state "
     "quantised::state_scaling quantised::recurrent_scaling"},
    {"ops/matmul", "matmul"},
    {"ops/narrow", "narrow"},
    {"ops/ngrams", "count_ngrams"},
    {"ops/nonzero", "nonzero"},
    {"ops/norm", "layer_norm rms_norm"},
    {"ops/pool", "max_pool sum_pool average_pool"},
    {"ops/products/int16", "quantised::wide::filters quantised::wide::filters_of"},
    {"ops/products/int8_winograd", "quantised::encoding::winograd"},
    {"ops/products/sparse", "sparse_weights"},
    {"ops/quantised/convert",
     "quantised::quantise quantised::dequantise quantised::to_signed quantised::to_unsigned"},
    {"ops/quantised/elementwise",
     "quantised::add quantised::multiply quantised::lookup quantised::lookup_each"},
    {"ops/quantised/filters", "quantised::filters"},
    {"ops/quantised/routines",
     "quantised::matmul quantised::layer_norm quantised::mean_of_sums quantised::resize"},
    {"ops/quantised/softmax", "quantised::softmax"},
    {"ops/quantised/wide",
     "quantised::wide::add quantised::wide::multiply quantised::wide::leaky_relu "
     "quantised::wide::interpolate"},
    {"ops/random", "random_uniform pick_classes"},
    {"ops/recurrent", "rnn gru lstm"},
    {"ops/regions", "roi_align max_roi_pool"},
    {"ops/resize", "resize_taps resample"},
    {"ops/rows", "ring_slice read_rows address_of pace is_due"},
    {"ops/sample", "sample"},
    {"ops/scatter", "scatter_nd scatter_elements"},
    {"ops/softmax", "softmax log_softmax"},
    {"ops/suppression", "non_max_suppression"},
    {"ops/top_k", "top_k"},
    {"ops/trees", "sum_trees max_trees"},
    {"ops/unfold", "max_pool_indices col2im"},
    {"ops/unique", "unique"},
    {"ops/weights_file",
     "weights_format value_at integer_at stored_integer check_weights_header check_weights"},
};

// The word that follows each `opening` in `text`. A word is letters, digits and `punctuation`.
std::set<std::string_view> words_after(std::string_view text, std::string_view opening,
                                       std::string_view punctuation) {
  std::set<std::string_view> words;
  for (std::size_t at = text.find(opening); at != std::string_view::npos;
       at = text.find(opening, at)) {
    const std::size_t first = at += opening.size();
    while (at < text.size() && (std::isalnum(text[at] & 0xFF) != 0 ||
                                punctuation.find(text[at]) != std::string_view::npos))
      ++at;
    words.insert(text.substr(first, at - first));
  }
  return words;
}

std::string_view product_header(const Value* filters) {
  if (packed_as<kernels::int8::filter_bank>(filters) != nullptr) return "ops/products/int8";
  if (packed_as<Packing::ForInt16>(filters) != nullptr) return "ops/products/int16";
  if (packed_as<kernels::narrow::matrix_layout>(filters) != nullptr) return "ops/products/narrow";
  if (packed_as<kernels::winograd_sizes>(filters) != nullptr) return "ops/products/winograd";
  if (packed_as<Packing::Sparse>(filters) != nullptr) return "ops/products/sparse";
  const auto* panels = packed_as<Packing::Panels>(filters);
  return panels != nullptr && panels->width == planar_panel ? "ops/products/planar"
                                                            : "ops/products/direct";
}

// The library is included with <>, so that two generated folders share one copy of it. The back
// end's header is named explicitly, since the copy that comes first on the path may be another
// target's.
std::string include_lines(std::set<std::string_view> headers, std::string_view code,
                          const Target& target) {
  const std::string backend = fmt::format("simd/{}", target.backend->name);
  headers.insert(backend);
  for (const std::string_view name : words_after(code, "etch::", "_:")) {
    for (const auto& [header, names] : declarations) {
      for (const auto word : std::views::split(names, ' ')) {
        const std::string declared(word.begin(), word.end());
        if (name == declared || name.starts_with(declared + "::")) headers.insert(header);
      }
    }
  }
  return fmt::format("#include <etch/core/enter.hpp>\n\n#include <etch/{}.hpp>\n",
                     fmt::join(headers, ".hpp>\n#include <etch/"));
}

bool serves_only_others(const std::string& file, const Target& target) {
  // Helium's back end falls back on this one.
  if (target.backend->name == std::string_view("helium") && file.starts_with("etch/simd/arm_dsp"))
    return false;
  return std::ranges::any_of(targets(), [&](const Target& other) {
    return other.backend != target.backend && other.backend != find_target("portable").backend &&
           file.starts_with(fmt::format("etch/simd/{}", other.backend->name));
  });
}

}  // namespace

std::string includes_for(std::string_view code, const Target& target) {
  return include_lines({"core/tensor"}, code, target);
}

std::string includes_for(std::string_view code, const Target& target, const Graph& graph) {
  // The library declares the parts below ahead of their headers, so one that is needed and is left
  // out here is a compile error.
  std::set<std::string_view> headers{"expr/planned_assign"};
  if (target.backend->has_caches) headers.insert("expr/staging");
  for (const Node& node : graph.nodes) {
    if (node.as<Conv>() != nullptr) headers.insert(product_header(node.inputs[1]));
    if (node.as<Pool>() != nullptr) {
      const Value* result = node.output();
      if (result->type != DType::int8) headers.insert("ops/real_pooling");
      if (result->shape.back() != 1) headers.insert("kernels/joined_pooling");
    }
    // Even a copy of floats needs the vectors that come with the operators.
    const auto is_float = [](const Value* value) { return is_floating(value->type); };
    if (node.as<Map>() != nullptr || std::ranges::any_of(node.outputs, is_float))
      headers.insert("expr/operators");
  }
  return include_lines(headers, code, target);
}

Files library_files(const Target& target) {
  Files files;
  files["etch/model_library.cmake"] =
      read_file(resource_folder() / "cmake" / "model_library.cmake");
  for (const std::string library : {"etch", "xsimd"}) {
    if (library == "xsimd" && !target.backend->uses_xsimd) continue;
    files[library + "/LICENSE"] = read_file(resource_folder() / "licences" / (library + ".txt"));
    const fs::path root = resource_folder() / "include" / library;
    for (const auto& entry : fs::recursive_directory_iterator(root)) {
      const std::string name = (library / entry.path().lexically_relative(root)).string();
      if (entry.is_regular_file() && !serves_only_others(name, target))
        files[name] = read_file(entry.path());
    }
  }
  return files;
}

Files used_library_files(const Target& target, const Files& sources) {
  Files library = library_files(target);
  std::set<std::string> used;
  std::vector<const Contents*> unread;
  for (const Contents& source : std::views::values(sources)) unread.push_back(&source);
  while (!unread.empty()) {
    const std::string& text = unread.back()->text;
    unread.pop_back();
    for (const std::string_view opening : {"<etch/", "\"etch/"}) {
      for (const std::string_view path : words_after(text, opening, "_/.")) {
        const auto header = library.find(fmt::format("etch/{}", path));
        // native.hpp chooses among whichever back ends the folder has, so it calls for none.
        if (header != library.end() && used.insert(header->first).second &&
            path != "simd/native.hpp")
          unread.push_back(&header->second);
      }
    }
  }
  std::erase_if(library, [&](const auto& file) {
    return file.first.starts_with("etch/") && file.first.ends_with(".hpp") &&
           !used.contains(file.first);
  });
  return library;
}

}  // namespace etch::importer
