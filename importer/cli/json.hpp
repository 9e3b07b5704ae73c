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

inline Json ports_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape = Json::array();
    for (const Extent& extent : port.value->shape)
      shape.push_back(extent.is_constant() ? Json(extent.constant()) : Json(extent.text()));
    Json& entry =
        list.emplace_back(Json{{"name", port.name},
                               {"dtype", name_of(port.value->type)},
                               {"shape", shape},
                               {"bounds", to_integers(bounds_of(port.value->declared()))}});
    if (!port.scale) continue;
    entry["scale"] = port.scale->scale;
    entry["zero_point"] = port.scale->zero_point;
  }
  return list;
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
