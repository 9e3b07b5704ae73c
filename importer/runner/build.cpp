// Runs the compiler, the linker and the archiver, and computes the key under which a program is
// cached.
#include "runner/build.hpp"

#include <ranges>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "emit/binding.hpp"
#include "emit/custom.hpp"
#include "emit/library.hpp"
#include "emit/weights_file.hpp"
#include "runner/cache.hpp"
#include "runner/process.hpp"

namespace etch::importer {

namespace {

constexpr std::size_t shown_output = 4000;

std::string run_tool(std::vector<std::string> command, const std::vector<std::string>& arguments,
                     const TemporaryFolder& folder) {
  command.insert(command.begin() + 1, arguments.begin(), arguments.end());
  const Finished finished = run_process(command, folder);
  if (!finished.succeeded) {
    refuse("the generated code did not build ({}):\n{}\n{}", finished.how, fmt::join(command, " "),
           finished.output.substr(0, shown_output));
  }
  return finished.output;
}

void write_all(const Files& sources, const TemporaryFolder& folder) {
  for (const auto& [name, contents] : sources) {
    fs::create_directories((folder.path() / name).parent_path());
    write_file(folder.path() / name, contents);
  }
}

// The user's own code in the program, for the cache key: the preprocessed text of whatever a custom
// operator or -include brings in, and any sources, objects and archives among the flags.
std::string users_code(const Interface& model, const Files& sources, const Toolchain& tools,
                       const TemporaryFolder& folder) {
  std::string unit = "/dev/null";
  if (!custom_headers(model).empty()) {
    write_all(sources, folder);
    unit = model.options.name + (model.settings.language == Language::c ? ".c" : ".cpp");
  }
  std::string code = run_tool(tools.compile, {"-I.", "-E", "-P", "-x", "c++", unit}, folder);
  for (const std::string& flag : tools.link | std::views::drop(1)) {
    if (std::error_code error; fs::is_regular_file(folder.path() / flag, error))
      code += read_file(folder.path() / flag);
  }
  return code;
}

// A hash of everything that the program depends on. The predefined macros identify the compiler's
// version and the CPU.
std::string cache_key(const Interface& model, const Files& sources, const Toolchain& tools,
                      const TemporaryFolder& folder) {
  const std::hash<std::string_view> hash;
  std::string digest =
      fmt::format("{}{}{}", tools.link,
                  run_tool(tools.compile, {"-E", "-dM", "-x", "c++", "/dev/null"}, folder),
                  hash(users_code(model, sources, tools, folder)));
  for (const auto& [name, contents] : sources) {
    for (const std::string_view piece : contents.pieces())
      digest += fmt::format("{} {} {}\n", name, piece.size(), hash(piece));
  }
  return fmt::format("{:016x}{:016x}", hash(digest), hash(digest + '.'));
}

// Writes the sources to `folder`, and gives the names of the objects that it makes there.
std::vector<std::string> compile(Files sources, const std::vector<std::string>& units,
                                 const Toolchain& tools, const TemporaryFolder& folder) {
  write_all(sources, folder);
  sources.clear();
  std::vector<std::string> objects;
  for (const std::string& unit : units) {
    // The linker script tells the harness from the model by these names.
    objects.push_back(
        fmt::format("{}_{}.o", unit.starts_with("harness/") ? "harness" : "model", objects.size()));
    const Progress progress(
        fmt::format("compiling {} ({} of {})", unit, objects.size(), units.size()));
    std::vector<std::string> command = tools.compile;
    if (unit.ends_with(".S")) command.emplace_back("-Wno-unused-command-line-argument");
    std::vector<std::string> arguments{"-I.", "-c", unit, "-o", objects.back()};
    if (unit.ends_with(".c")) {
      std::erase(command, "-std=c++17");
      std::erase(command, "-fno-rtti");
      arguments.insert(arguments.begin(), "-xc");
    }
    run_tool(command, arguments, folder);
  }
  return objects;
}

fs::path link_with(const std::vector<std::string>& harness_units, const Interface& model,
                   const Toolchain& tools, const TemporaryFolder& folder) {
  Files sources = emit(model);
  if (model.has_weights_file()) {
    sources["weights.S"] = fmt::format(R"(#if defined(__unix__)
.section .note.GNU-stack, "", %progbits
#endif
.section .rodata
.balign 128
.globl etch_weights
.hidden etch_weights
etch_weights:
.incbin "{}"
)",
                                       weights_file_name(model));
  }
  std::vector<std::string> units = translation_units(sources);
  sources.merge(library_files(model.settings.target));
  sources["harness/binding.h"] = binding_for_harness(model);
  for (const auto& file : fs::directory_iterator(resource_folder() / "harness")) {
    if (file.is_regular_file())
      sources["harness/" + file.path().filename().string()] = read_file(file.path());
  }
  for (const std::string& unit : harness_units) units.push_back("harness/" + unit);

  const fs::path program = folder.path() / "program";
  const std::string key = cache_key(model, sources, tools, folder);
  if (recall_program(key, program)) return program;
  std::vector<std::string> arguments = compile(std::move(sources), units, tools, folder);
  arguments.insert(arguments.end(), {"-o", "program"});
  run_tool(tools.link, arguments, folder);
  remember_program(key, program);
  return program;
}

}  // namespace

std::vector<std::string> translation_units(const Files& sources) {
  std::vector<std::string> units;
  for (const auto& [name, contents] : sources) {
    if (name.ends_with(".cpp") || name.ends_with(".c") || name.ends_with(".S"))
      units.push_back(name);
  }
  return units;
}

fs::path build_program(const Interface& model, const Toolchain& tools,
                       const TemporaryFolder& folder) {
  return link_with({"main.cpp", tools.platform_source}, model, tools, folder);
}

fs::path build_shared_library(const Interface& model, Toolchain tools,
                              const TemporaryFolder& folder) {
  // Hidden, so that each library in a process has an arena and a state of its own.
  tools.compile.insert(tools.compile.end(), {"-fPIC", "-fvisibility=hidden"});
  tools.link.insert(tools.link.end(), {"-fPIC", "-shared"});
  // OpenMP's threads outlive a call, so their code must stay loaded.
  if (model.has_workers()) tools.link.emplace_back("-Wl,-z,nodelete");
  return link_with({"in_process.cpp"}, model, tools, folder);
}

std::string build_archive(Files sources, const Toolchain& tools) {
  const TemporaryFolder folder;
  std::string name = run_tool(tools.compile, {"-print-prog-name=ar"}, folder);
  name.erase(name.find_last_not_of('\n') + 1);
  // Any warning about the flags comes first.
  const auto archiver = find_program(name.substr(name.rfind('\n') + 1));
  if (!archiver) refuse("cannot find the archiver ar: install the Debian package binutils");
  const std::vector<std::string> units = translation_units(sources);
  std::vector<std::string> arguments = compile(std::move(sources), units, tools, folder);
  arguments.insert(arguments.begin(), {"rcsD", "archive.a"});
  run_tool({archiver->string()}, arguments, folder);
  return read_file(folder.path() / "archive.a");
}

}  // namespace etch::importer
