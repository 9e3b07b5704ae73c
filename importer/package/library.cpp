// A static archive and its C header, for projects that cannot or should not compile the model.

#include "package/parts.hpp"

namespace etch::importer {

namespace {

// An Arm object records the sizes of wchar_t and of enums, and the linker refuses to mix objects
// that differ, as Keil's and GCC's do. The interface uses neither type, and an attribute of 0 says
// so.
constexpr std::string_view no_abi_choices = R"(
#if defined(__ARM_EABI__)
__asm__(".eabi_attribute Tag_ABI_PCS_wchar_t, 0\n.eabi_attribute Tag_ABI_enum_size, 0");
#endif
)";

// The compiler flags that describe the archive's target, without any local paths.
std::string core_flags(const Toolchain& tools) {
  std::string text = fs::path(tools.compile.front()).filename().string();
  for (const std::string& flag : tools.compile) {
    if (flag.starts_with("-m") || flag.starts_with("-O") || flag.starts_with("--target="))
      text += ' ' + flag;
  }
  return text;
}

}  // namespace

Files as_library(const Interface& model, Files sources, const ToolOptions& tools) {
  const std::string& name = model.options.name;
  Toolchain compiler = find_compiler(model.settings, tools);
  // Where there is an operating system, the archive may end up in a shared library.
  if (!compiler.counts_instructions) compiler.compile.emplace_back("-fPIC");
  Files files;
  for (const auto& [file, contents] : sources) {
    if (file.ends_with("/LICENSE"))
      files.emplace(fmt::format("licences/{}.txt", file.substr(0, file.find('/'))), contents);
    if (file.ends_with(".weights")) files.emplace(file, contents);
  }
  files.emplace(name + ".h", sources.at(name + ".h"));
  files[name + "_example.c"] = example_program(model, "int main(void)", "return outcome.code;");
  files[fmt::format("lib{}.txt", name)] = fmt::format(
      "{0}\n\nBuilt by:  {2}\nFloat ABI: {3}\n\nInclude {1}.h, and link lib{1}.a and libm into a "
      "program that has the same float ABI.\n",
      summary(model), name, core_flags(compiler),
      compiler.float_abi.empty() ? "the platform's only one" : compiler.float_abi);
  for (const std::string& unit : translation_units(sources)) {
    if (!unit.ends_with(".S")) sources.at(unit).text += no_abi_choices;
  }
  files[fmt::format("lib{}.a", name)] = build_archive(std::move(sources), compiler);
  return files;
}

}  // namespace etch::importer
