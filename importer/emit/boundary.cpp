// Prints argument checks, copies in and out, yields and rollback, in C or C++.
#include "emit/boundary.hpp"

#include "base/error.hpp"
#include "emit/lay_out.hpp"

namespace etch::importer {

std::string Dialect::call(std::string_view function,
                          const std::vector<std::string>& arguments) const {
  return fmt::format("{}{}({})", is_c() ? "etch_" : "etch::", function, comma_separated(arguments));
}

std::string Dialect::start_of(const Span& span) const {
  const Plan& plan = model_.plan;
  switch (span.kind) {
    case Span::Kind::arena:
      return argument("arena") +
             (plan.regions.empty() ? "" : '.' + plan.regions[span.region].memory.name);
    case Span::Kind::state:
      return (is_c() ? "" : "&") + argument("memory");
    case Span::Kind::argument:
      return argument(model_.tensor_of(span.tensor).identifier + "_data");
    default:
      return address(plan.buffers[plan[span.tensor].buffer]);
  }
}

std::string Dialect::bytes_of(const Span& span) const {
  const Plan& plan = model_.plan;
  if (span.kind == Span::Kind::state) return (is_c() ? "sizeof *" : "sizeof ") + argument("memory");
  if (span.kind != Span::Kind::arena) return byte_count(span.bytes);
  return std::to_string(plan.regions.empty() ? plan.arena_bytes : plan.regions[span.region].bytes);
}

std::string Dialect::moved(const Move& move) const {
  return comma_separated({start_of(move.to), start_of(move.from), bytes_of(move.from)});
}

// Prints a check over a table of rows. C has no initialiser list to pass, so there the table is
// declared first.
std::string Dialect::stop_if_any(std::string_view function, std::string_view row_type,
                                 const std::vector<std::string>& rows, std::string_view further,
                                 const EntryCheck& check) const {
  const std::string table = fmt::format("{{{{{}}}}}", fmt::join(rows, "}, {"));
  const std::string passed = is_c() ? fmt::format("table, {}", rows.size()) : table;
  const std::string lines =
      stop_if(call(function, {passed + std::string(further)}), status::invalid_value, check.rule);
  if (!is_c()) return lines;
  return fmt::format("{{\n  const {} table[] = {};\n  {}\n}}", row_type, table, lines);
}

std::string Dialect::spell_check(const Node& node) const {
  if (const auto* take = node.as<TakeSize>()) {
    const Symbol& symbol = *take->symbol;
    const std::string& name = model_.symbols.at(&symbol);
    const std::optional<Stream>& stream = model_.graph.stream;
    const std::string given = stream && take->symbol == stream->steps    ? "steps"
                              : stream && take->symbol == stream->chunks ? "chunks"
                                                                         : actual() + name;
    return stop_if(fmt::format("{0} < {1} || {0} > {2}", given, symbol.lowest, symbol.highest),
                   status::size_past_bound, take->rule) +
           fmt::format("\n{} = {};", argument(name), given);
  }
  if (node.as<CheckWeights>() != nullptr) {
    return "if (const auto outcome = etch::check_weights_header(weights, weights::format); "
           "!outcome.ok()) return outcome;";
  }
  std::vector<std::string> rows;
  if (const auto* check = node.as<CheckMoves>()) {
    for (const Move& move : check->moves) rows.push_back(moved(move));
    return stop_if_any("any_clash", "etch_move", rows, "", *check);
  }
  const CheckApart& check = *node.as<CheckApart>();
  if (check.may_coincide) {
    return stop_if(call("overlap_partly", {moved({check.spans[0], check.spans[1]})}),
                   status::invalid_value, check.rule);
  }
  for (const Span& span : check.spans) rows.push_back(start_of(span) + ", " + bytes_of(span));
  return stop_if_any("any_overlap", "etch_range", rows, fmt::format(", {}", check.written), check);
}

std::string Dialect::spell_copy(const CopyPort& copy, const Value* tensor) const {
  const Extent bytes = tensor->count() * size_of(tensor->type);
  const Span given{Span::Kind::argument, tensor, bytes};
  const Span place{Span::Kind::buffer, tensor, bytes};
  const Move move = copy.is_input ? Move{place, given} : Move{given, place};
  if (!copy.cut) return call("move_bytes", {moved(move)}) + ';';
  const auto& [lines, chunks, index] = *copy.cut;
  return call(copy.is_input ? "take_chunk" : "give_chunk",
              {moved(move), std::to_string(lines), byte_count(chunks), byte_count(index)}) +
         ';';
}

std::string Dialect::spell_boundary(const Step& step) const {
  const Node& node = step.root();
  if (node.as<EntryCheck>() != nullptr) return spell_check(node);
  if (const auto* copy = node.as<CopyPort>()) return spell_copy(*copy, node.inputs[0]);
  if (const auto* save = node.as<Save>())
    return call("move_bytes", {moved({{Span::Kind::buffer, node.output()}, save->original})}) + ';';
  if (node.as<Yield>() != nullptr) {
    // A cancelled call reports the layer just before the yield.
    return stop_if(fmt::format("{0}.call({0}.self) != 0", argument("yield")), status::cancelled,
                   (&step - 1)->name);
  }
  std::vector<std::string> lines;
  if (node.as<ReportShape>() != nullptr) {
    const Value* output = node.inputs[0];
    for (int axis = 0; axis < output->rank(); ++axis)
      lines.push_back(fmt::format("{}{}_shape[{}] = {};", actual(),
                                  model_.tensor_of(output).identifier, axis,
                                  size(output->shape[axis])));
  } else {
    for (const Value* saved : node.inputs) {
      const Span& original = made_by<Save>(saved)->original;
      const Move back{original, {Span::Kind::buffer, saved, original.bytes}};
      lines.push_back(call("move_bytes", {moved(back)}) + ';');
    }
  }
  return fmt::to_string(fmt::join(lines, "\n"));
}

std::string Dialect::stream_functions() const {
  using Counts = Interface::Counts;
  if (!model_.graph.stream) return {};
  const std::string chunk = is_c() ? model_.macro("chunk") : "chunk";
  const auto define = [&](std::string_view name, Counts counts, std::string_view first_line,
                          const std::string& steps, const std::string& chunks) {
    std::vector<std::string> arguments;
    for (const auto& [type, parameter] : model_.parameters(Counts::all))
      arguments.push_back(parameter == "steps"    ? steps
                          : parameter == "chunks" ? chunks
                                                  : parameter);
    return '\n' +
           lay_out(fmt::format("{} {{\n{}  return advance({});\n}}", model_.signature(name, counts),
                               first_line, comma_separated(arguments)),
                   0);
  };
  std::string text = define("run", Counts::none, "", chunk, "0") +
                     define("flush", Counts::steps, "", "steps", "0");
  if (model_.settings.max_chunk == 0) return text;
  // If `steps` is not a multiple of the chunk, pass -1, which the range check then reports.
  return text + define("run_steps", Counts::steps,
                       fmt::format("  if (steps == 0) return {};\n",
                                   is_c() ? "etch_outcome(ETCH_OK, \"\")" : "{}"),
                       chunk, fmt::format("steps % {0} == 0 ? steps / {0} : -1", chunk));
}

}  // namespace etch::importer
