// etch prepare: a built model that another program can call many times, as the Python package does.
#include "cli/json.hpp"
#include "emit/folder.hpp"
#include "etch/core/status.hpp"
#include "load/load.hpp"
#include "runner/board.hpp"
#include "runner/build.hpp"

namespace etch::importer {

namespace {

// Gives the file, and the emulator that runs it if it is no shared library.
Json build(const Interface& model, const Options& options) {
  const Toolchain tools = find_toolchain(options.settings, options.tools);
  const TemporaryFolder folder;
  const bool is_native = tools.emulator.empty();
  const std::string file = options.emit.name + (is_native ? ".so" : ".elf");
  const fs::path built =
      is_native ? build_shared_library(model, tools, folder) : build_program(model, tools, folder);
  OutputFolder(options.output).write(options.emit.name, {}, {{file, read_file(built)}});
  fs::permissions(options.output / file, fs::perms::owner_exec, fs::perm_options::add);
  return {{"file", file}, {"emulator", tools.emulator}};
}

// Returns the arguments of an `etch relay` command, which makes the board look like an emulator.
Json relay(const Interface& model, Board& board) {
  const Identity identity = identity_of(model);
  const BoardOptions& line = board.options();
  const double seconds = line.timeout.value_or(seconds_for_call(model));
  board.expect(identity, seconds);
  return {{"relay",
           {"relay", "--port=" + fs::absolute(line.port).string(),
            fmt::format("--baud={}", line.baud), fmt::format("--timeout={}", seconds),
            identity.text, std::to_string(identity.weights_check)}}};
}

}  // namespace

int prepare_command(const Options& options) {
  source::Model loaded = load_model(options.model);
  const std::set<std::string> external = loaded.external_files;
  Compilation compilation;
  compilation.run(std::move(loaded), options.request, options);
  const Interface& model = *compilation.interface;
  Json report = options.tools.board ? relay(model, *options.tools.board) : build(model, options);

  Json sizes = Json::array();
  for (const auto& symbol : model.graph.given_sizes) sizes.push_back(Extent(symbol).text());
  const std::string_view unknown = describe(static_cast<status>(-1));
  Json statuses = Json::array();
  for (int code = 0; describe(static_cast<status>(code)) != unknown; ++code)
    statuses.push_back(describe(static_cast<status>(code)));
  report.update({{"external_data", external},
                 {"has_state", model.has_state()},
                 {"statuses", statuses},
                 {"sizes", sizes},
                 {"inputs", ports_json(model.graph.inputs)},
                 {"outputs", ports_json(model.graph.outputs)}});
  print_json(report);
  return 0;
}

}  // namespace etch::importer
