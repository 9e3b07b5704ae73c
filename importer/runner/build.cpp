#include "runner/build.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "runner/binding.hpp"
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

// Names everything that the program depends on. The compiler's macros tell its version and the CPU.
std::string fingerprint(const Files& sources, const Toolchain& tools,
                        const TemporaryFolder& folder) {
  const std::hash<std::string_view> hash;
  std::string digest = fmt::format(
      "{}{}", tools.link, run_tool(tools.compile, {"-E", "-dM", "-x", "c++", "/dev/null"}, folder));
  for (const auto& [name, contents] : sources) {
    for (const std::string_view piece : contents.pieces())
      digest += fmt::format("{} {} {}\n", name, piece.size(), hash(piece));
  }
  return fmt::format("{:016x}{:016x}", hash(digest), hash(digest + '.'));
}

}  // namespace

fs::path build_program(const Interface& model, const Toolchain& tools,
                       const TemporaryFolder& folder) {
  Files sources = emit(model);
  std::vector<std::string> units;
  for (const auto& [name, contents] : sources) {
    if (name.ends_with(".cpp") || name.ends_with(".S")) units.push_back(name);
  }
  sources.merge(library_files(model.settings.target));
  sources["harness/binding.hpp"] = binding_of(model);
  for (const auto& file : fs::directory_iterator(resource_folder() / "harness")) {
    if (file.is_regular_file())
      sources["harness/" + file.path().filename().string()] = read_file(file.path());
  }
  units.emplace_back("harness/main.cpp");
  units.push_back("harness/" + tools.platform_source);

  const fs::path program = folder.path() / "program";
  const std::string key = fingerprint(sources, tools, folder);
  if (recall_program(key, program)) return program;

  for (const auto& [name, contents] : sources) {
    fs::create_directories((folder.path() / name).parent_path());
    write_file(folder.path() / name, contents);
  }
  sources.clear();
  std::vector<std::string> objects{"-o", "program"};
  for (const std::string& unit : units) {
    // The linker script tells the harness from the model by these names.
    objects.push_back(
        fmt::format("{}_{}.o", unit.starts_with("harness/") ? "harness" : "model", objects.size()));
    const Progress progress(
        fmt::format("compiling {} ({} of {})", unit, objects.size() - 2, units.size()));
    std::vector<std::string> command = tools.compile;
    if (unit.ends_with(".S")) command.emplace_back("-Wno-unused-command-line-argument");
    run_tool(command, {"-I.", "-c", unit, "-o", objects.back()}, folder);
  }
  run_tool(tools.link, objects, folder);
  remember_program(key, program);
  return program;
}

std::int64_t flash_bytes(const fs::path& program) {
  const std::string image = read_file(program);
  const auto read = [&]<class T>(T record, std::size_t offset) {
    std::memcpy(&record, &image.at(offset), sizeof record);
    return record;
  };
  const Elf32_Ehdr header = read(Elf32_Ehdr{}, 0);
  const auto section = [&](std::size_t index) {
    return read(Elf32_Shdr{}, header.e_shoff + index * header.e_shentsize);
  };
  std::int64_t bytes = 0;
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const std::string_view name =
        &image.at(section(header.e_shstrndx).sh_offset + section(index).sh_name);
    if (name == ".text" || name == ".rodata") bytes += section(index).sh_size;
  }
  return bytes;
}

}  // namespace etch::importer
