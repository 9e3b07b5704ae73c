// The calling conventions of recurrent layers, and how their state is carried along a stream.
#include "graph/recurrent.hpp"

#include "etch/expr/context.hpp"

namespace etch::importer {
namespace {

Attribute as_parameter(const StateScaling& by) {
  return {"scaling", Attributes{{"factor", by.factor}, {"zero", by.zero}}};
}

}  // namespace

RecurrentCall::RecurrentCall(std::string_view space, const CellForm& form, int first,
                             Convention way)
    : Call(fmt::format("{}{}", space,
                       form.is_lstm()  ? "lstm"
                       : form.is_gru() ? "gru"
                                       : "rnn"),
           {}, {}, std::move(way)),
      cell(form),
      first_state(first) {
  constexpr const char* names[] = {"forward", "reverse", "bidirectional"};
  options = {{"direction", Enumerator{"direction", names[static_cast<int>(cell.direction)]}}};
  if (cell.option) options.push_back({"option", true});
  convention.takes_backend = true;
}

std::optional<CallAxis> RecurrentCall::along(const Node& node, int result) const {
  if (result != 0) return std::nullopt;
  CallAxis time = rows_of_first(node, 0);
  for (int state = 1; state < std::ssize(node.outputs); ++state)
    time.carried.emplace_back(first_state + state - 1, state);
  if (cell.direction != CellForm::Direction::forward) time.obstacle = "it runs backward in time";
  return time;
}

Recurrent::Recurrent(const CellForm& form, std::vector<bool> absent)
    : RecurrentCall("", form, absent[2] ? 2 : 3, {}) {
  convention.absent = std::move(absent);
  convention.status = has_lengths() ? Convention::Status::checked : Convention::Status::always_ok;
}

std::optional<CallAxis> Recurrent::along(const Node& node, int result) const {
  std::optional<CallAxis> time = RecurrentCall::along(node, result);
  if (time && has_lengths()) time->obstacle = "it is given the lengths of its sequences";
  return time;
}

IntegerRecurrent::IntegerRecurrent(const CellForm& form, const RecurrentScaling& by)
    : RecurrentCall("quantised::", form, 3, {.takes_scratch = true, .has_stored_parameters = true}),
      scaling(by) {
  Attributes fields{{"input_shift", by.input_shift},
                    {"recurrent_shift", by.recurrent_shift},
                    as_parameter(by.outputs)};
  if (by.cell_limit) fields.push_back({"cell_limit", *by.cell_limit});
  parameters = {{"scaling", fields}};
}

std::int64_t IntegerRecurrent::scratch_bytes(const Node& node, const Surroundings& /*around*/,
                                             const Settings& /*settings*/) const {
  return scratch_for<char>((4 * cell.units + 40) * size_of(node.output()->type));
}

ConvertState::ConvertState(To result, const StateScaling& by)
    : Call(result == To::quantised ? "quantised::bytes_from_state" : "quantised::state_from_bytes",
           {}, {as_parameter(by)}, {.has_stored_parameters = true}),
      form(result),
      scaling(by) {}

}  // namespace etch::importer
