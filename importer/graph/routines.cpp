// The scratch sizes of routines, and the axes along which each can be split into blocks of rows.
#include "graph/routines.hpp"

#include "etch/ops/fourier.hpp"
#include "etch/ops/suppression.hpp"

namespace etch::importer {

std::optional<CallAxis> Gather::along(const Node& node, int result) const {
  const int after = result - axis - node.inputs[1]->rank();
  if (result >= axis && after < 0) return CallAxis{{-1, result - axis}};
  return rows_of_first(node, result < axis ? result : axis + 1 + after);
}

IndexedAccess IndexedAccess::gather_elements(int axis) {
  return {"gather_elements", {{"axis", std::int64_t{axis}}}, axis, {}};
}

IndexedAccess IndexedAccess::gather_nd(int batch_axes) {
  return {"gather_nd", {{"batch_axes", std::int64_t{batch_axes}}}, {}, {}};
}

IndexedAccess IndexedAccess::scatter_elements(int axis, Fn combine) {
  return {"scatter_elements", {{"axis", std::int64_t{axis}}, {"function", combine}}, axis, combine};
}

IndexedAccess IndexedAccess::scatter_nd(Fn combine) {
  return {"scatter_nd", {{"function", combine}}, {}, combine};
}

std::optional<CallAxis> Cumulative::along(const Node& node, int result) const {
  CallAxis rows = rows_of_first(node, result);
  if (result != axis) return rows;
  rows.accumulates = true;
  if (function != Fn::add) rows.obstacle = "of running totals only sums stream";
  if (is_reversed) rows.obstacle = "it runs backward in time";
  return rows;
}

std::optional<CallAxis> Fourier::along(const Node& node, int result) const {
  const Extent& length = node.inputs[1]->shape[0];
  if (result > 1 || !hop.is_constant() || !length.is_constant()) return {};
  CallAxis rows = rows_of_first(node, result);
  if (result == 1) rows.window = {length.constant(), hop.constant()};
  return rows;
}

std::int64_t Fourier::scratch_bytes(const Node& node, const Surroundings& /*around*/,
                                    const Settings& settings) const {
  const Value& result = *node.output();
  const bool wide = settings.target.backend->transforms_frames_together &&
                    result.type == DType::float32 &&
                    (result.shape[0] * result.shape[1]).bound() > 1;
  const auto scratch = result.type == DType::float32 ? stft_scratch<float> : stft_scratch<double>;
  return scratch(node.inputs[1]->declared()[0], node.inputs[0]->shape[2].constant(),
                 wide ? stft_lanes : 1);
}

ReadRows::ReadRows(int running, RingRows range)
    : Call("read_rows", {{"axis", std::int64_t{running}}}, range.attributes(),
           {.takes_backend = true}),
      axis(running),
      rows(std::move(range)) {
  parameters.push_back({"fill", ElementOf{1}});
}

std::int64_t Suppression::scratch_bytes(const Node& node, const Surroundings& /*around*/,
                                        const Settings& /*settings*/) const {
  return suppression_scratch(node.inputs[1]->shape[2].bound());
}

}  // namespace etch::importer
