// Machine-readable output.
#pragma once

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "cli/compilation.hpp"

namespace etch::importer {

using Json = nlohmann::ordered_json;

// Names need not be valid UTF-8.
inline void print_json(const Json& document) {
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

inline Json to_json(const LayerSummary& layer) {
  return {{"name", layer.name},
          {"node", layer.node},
          {"operation", layer.operation},
          {"nodes", layer.nodes},
          {"result", layer.result},
          {"multiply_accumulates", layer.multiply_accumulates},
          {"weight_bytes", layer.weight_bytes},
          {"live_bytes", layer.live_bytes},
          {"through_float", !layer.float_reason.empty()},
          {"float_reason", layer.float_reason}};
}

}  // namespace etch::importer
