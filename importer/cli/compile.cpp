// etch compile: writes the generated source, or a package of it, to a folder.
#include <ranges>

#include "base/error.hpp"
#include "cli/known_calls.hpp"
#include "emit/folder.hpp"
#include "emit/library.hpp"
#include "load/load.hpp"
#include "package/package.hpp"

namespace etch::importer {

namespace {

// The files other than the model that the generated code depends on.
std::set<fs::path> further_sources(const Options& options, const std::set<std::string>& external) {
  std::set<fs::path> sources;
  for (const std::string& name : external) {
    if (name.find_first_of("\n\r\t;=|\\") != std::string::npos)
      refuse("--depfile: Make has no spelling for the model's file {:?}; rename it", name);
    sources.insert(options.model.parent_path() / name);
  }
  for (const std::string& value : std::views::values(options.request.constants)) {
    if (std::error_code error; fs::is_regular_file(value, error))
      sources.insert(fs::absolute(value));
  }
  for (const std::string& header : std::views::values(options.request.customs))
    sources.insert(fs::absolute(header));
  for (const std::string& word : options.files)
    sources.insert(fs::absolute(fs::exists(word) ? word : word.substr(word.find('=') + 1)));
  return sources;
}

std::vector<Addition> checks_for(const Interface& model, const Options& options,
                                 const std::vector<std::vector<std::string>>& cases) {
  std::vector<Addition> checks;
  if (options.probe) checks.push_back(probe_for(model));
  std::vector<KnownCall> calls;
  for (const std::vector<std::string>& files : cases)
    std::ranges::move(known_calls(options, files, model), std::back_inserter(calls));
  if (!calls.empty()) checks.push_back(self_test_for(model, calls));
  return checks;
}

// A package's manifest has a fixed name, so a folder can hold only one package.
void refuse_other_models(const OutputFolder& folder, const Options& options) {
  for (const std::string& other : folder.models()) {
    if (other == options.emit.name) continue;
    refuse("{} holds the model {}, and --package {} needs a folder of its own",
           options.output.string(), other, options.package);
  }
}

}  // namespace

int compile_command(const Options& given) {
  Options options = given;
  const Package* const package = options.package.empty() ? nullptr : &find_package(options.package);
  const bool is_built = package != nullptr && !package->is_source;
  const ToolOptions& tools = options.tools;
  if (tools.are_chosen() && !is_built && !options.settings.max_ram && !options.max_flash) {
    throw UsageError(
        "compile takes --compiler, --flag and --float-abi only with --package library or a budget");
  }
  if (package != nullptr && package->is_source) {
    options.emit.weights_as_arrays = true;
    options.emit.always_assembly = false;
  }
  source::Model model = load_model(options.model);
  const std::set<std::string> external = model.external_files;
  Compilation compilation;
  const auto cases = cases_in(options, model);
  const Request request =
      cases.empty() ? options.request : request_for_case(options, cases.front(), model);
  options.emit.probes = options.probe;
  compilation.run(std::move(model), request, options);
  Files files = emit(*compilation.interface);
  add_to_model(files, *compilation.interface, checks_for(*compilation.interface, options, cases));
  if (const Target& target = options.settings.target; options.settings.language == Language::cpp)
    files.merge(options.only_used_headers ? used_library_files(target, files)
                                          : library_files(target));
  if (package != nullptr)
    files = make_package(*package, *compilation.interface, std::move(files), tools);

  const std::string& name = options.emit.name;
  const OutputFolder folder(options.output);
  if (package != nullptr) {
    if (package->is_source) refuse_other_models(folder, options);
  } else if (folder.may_replace("CMakeLists.txt")) {
    std::set<std::string> models = folder.models();
    models.insert(name);
    files["CMakeLists.txt"] = emit_cmake_lists(models);
  } else {
    note(fmt::format("leaving your {} as it is; include({}.cmake) gives it the target {}",
                     (options.output / "CMakeLists.txt").string(), name, name));
  }
  const fs::path depfile = options.output / (name + ".d");
  if (options.depfile)
    files[name + ".d"] = emit_make_rule(depfile, further_sources(options, external));
  folder.write(name, options.title, std::move(files));
  // Unchanged sources keep their timestamps, so touch this file to show that the command has run.
  if (options.depfile) fs::last_write_time(depfile, fs::file_time_type::clock::now());
  return 0;
}

}  // namespace etch::importer
