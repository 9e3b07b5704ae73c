#include "runner/build.hpp"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "runner/process.hpp"

namespace etch::importer {

namespace {

constexpr std::uintmax_t cache_bytes = std::uintmax_t{1} << 30U;
constexpr std::size_t shown_output = 4000;

// The header through which the harness calls this model.
std::string binding_of(const Interface& model) {
  const std::string& name = model.options.name;
  std::string storage;
  std::string table;
  std::string before;
  std::string after;
  std::vector<std::string> arguments{"arena"};
  if (model.has_state()) {
    storage += fmt::format("inline {}::state memory;\n", name);
    arguments.emplace_back("memory");
  }
  if (model.has_sizes()) {
    before = fmt::format("  {}::sizes actual{{}};\n", name);
    arguments.emplace_back("actual");
  }
  int given = 0;
  for (const auto& symbol : model.graph.given_sizes) {
    before += fmt::format("  actual.{} = static_cast<std::ptrdiff_t>(given[{}]);\n",
                          model.symbols.at(symbol.get()), given++);
  }
  int extents = 0;
  for (std::size_t index = 0; index < model.tensors.size(); ++index) {
    const Interface::Tensor& tensor = model.tensors[index];
    const Value& value = *tensor.value;
    std::string address =
        fmt::format("arena + {}", model.plan.buffers[model.plan[&value].buffer].offset);
    if (!model.settings.io_in_arena) {
      address = fmt::format("tensor{}", index);
      storage += fmt::format("alignas(64) inline unsigned char {}[{}];\n", address,
                             std::max<std::int64_t>(value.bytes(), 1));
    }
    table += fmt::format("{{{}, {}}}, ", address, value.bytes());
    arguments.push_back(fmt::format("etch::at<{}>({}, 0)", cpp_type(value.type), address));
    for (int axis = 0; !tensor.is_input && !value.is_static() && axis < value.rank(); ++axis) {
      after +=
          fmt::format("  extents[{}] = actual.{}_shape[{}];\n", extents++, tensor.identifier, axis);
    }
  }
  if (model.has_workers()) {
    storage += "inline etch::openmp_executor workers;\n";
    arguments.emplace_back("&workers");
  }
  return fmt::format(R"(#include "{0}.hpp"
{1}void etch_probe(int step);
namespace binding {{
constexpr int given_count = {2}, extent_count = {3}, step_count = {4}, input_count = {5}, tensor_count = {6};
alignas(64) inline unsigned char arena[{7}];
{8}constexpr struct {{ unsigned char* data; std::size_t bytes; }} tensors[] = {{{9}{{}}}};
inline etch::result call([[maybe_unused]] const std::int64_t* given, [[maybe_unused]] std::int64_t* extents) {{
{10}  const etch::result outcome = ::{0}::run({11});
{12}  return outcome;
}}
}}
)",
                     name, model.has_workers() ? "#include \"etch/interop/openmp.hpp\"\n" : "",
                     given, extents, model.plan.steps.size(), model.graph.inputs.size(),
                     model.tensors.size(), std::max<std::int64_t>(model.plan.arena_bytes, 1),
                     storage, table, before, comma_separated(arguments), after);
}

std::string run_tool(std::vector<std::string> command, const std::vector<std::string>& arguments,
                     const fs::path& folder) {
  command.insert(command.begin() + 1, arguments.begin(), arguments.end());
  const Finished finished = run_process(command, folder);
  if (!finished.succeeded) {
    refuse("the generated code did not build ({}):\n{}\n{}", finished.how, fmt::join(command, " "),
           finished.output.substr(0, shown_output));
  }
  return finished.output;
}

std::optional<fs::path> cache_folder() {
  const auto set = [](const char* name) {
    return std::getenv(name) != nullptr && *std::getenv(name) != '\0';
  };
  if (set("ETCH_CACHE_DIR")) return std::getenv("ETCH_CACHE_DIR");
  if (set("XDG_CACHE_HOME")) return fs::path(std::getenv("XDG_CACHE_HOME")) / "etch";
  if (set("HOME")) return fs::path(std::getenv("HOME")) / ".cache" / "etch";
  return std::nullopt;
}

// Names everything that the program depends on. The compiler's macros tell its version and the CPU.
std::string fingerprint(const Files& sources, const Toolchain& tools, const fs::path& folder) {
  const std::hash<std::string_view> hash;
  std::string digest = fmt::format(
      "{}{}", tools.link, run_tool(tools.compile, {"-E", "-dM", "-x", "c++", "/dev/null"}, folder));
  for (const auto& [name, contents] : sources)
    digest += fmt::format("{} {} {}\n", name, contents.size(), hash(contents));
  return fmt::format("{:016x}{:016x}.program", hash(digest), hash(digest + '.'));
}

// The cache is only a help, so nothing that goes wrong with it is an error.
void remember(const fs::path& program, const fs::path& entry) {
  std::error_code error;
  fs::create_directories(entry.parent_path(), error);
  const fs::path partial = fs::path(entry).replace_extension(fmt::format("{}.program", getpid()));
  if (fs::copy_file(program, partial, error)) fs::rename(partial, entry, error);
  fs::remove(partial, error);

  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const auto& file : fs::directory_iterator(entry.parent_path(), error)) {
    if (file.path().extension() == ".program")
      entries.emplace_back(file.last_write_time(error), file.path());
  }
  std::ranges::sort(entries, std::greater{});
  std::uintmax_t kept = 0;
  for (const auto& [time, path] : entries) {
    const std::uintmax_t size = fs::file_size(path, error);
    kept += error ? 0 : size;
    if (kept > cache_bytes) fs::remove(path, error);
  }
}

}  // namespace

fs::path build_program(const Interface& model, const Toolchain& tools, const fs::path& folder) {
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

  const fs::path program = folder / "program";
  const auto cache = cache_folder();
  const fs::path entry = cache ? *cache / fingerprint(sources, tools, folder) : "";
  if (std::error_code error; cache && fs::copy_file(entry, program, error)) {
    fs::last_write_time(entry, fs::file_time_type::clock::now(), error);
    return program;
  }

  for (const auto& [name, contents] : sources) {
    fs::create_directories((folder / name).parent_path());
    write_file(folder / name, contents);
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
  if (cache) remember(program, entry);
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
