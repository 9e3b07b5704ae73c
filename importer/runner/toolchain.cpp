// Reads toolchains.json, finds the installed programs, and assembles their command lines.
#include "runner/toolchain.hpp"

#include <nlohmann/json.hpp>
#include <ranges>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "runner/process.hpp"

namespace etch::importer {

namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

// Appends flags, removing earlier values of the same options. Given two, GCC finds no libraries.
void override_with(Words& words, const Words& flags) {
  for (const std::string& flag : flags) {
    const std::string option = flag.substr(0, flag.find('=')) + '=';
    std::erase_if(words, [&](const std::string& word) { return word.starts_with(option); });
  }
  append(words, flags);
}

bool is_clang(const std::string& command) {
  return fs::path(command).filename().string().find("clang") != std::string::npos;
}

// The program to run, and the entry whose flags suit it.
std::pair<fs::path, Json> choose_compiler(const Json& compilers, const std::string& named,
                                          bool for_host) {
  if (!named.empty()) {
    const auto program = find_program(named);
    if (!program) refuse("cannot find the compiler {}", named);
    for (const Json& entry : compilers) {
      if (is_clang(entry.at("command")) == is_clang(named)) return {*program, entry};
    }
    return {*program, compilers.front()};
  }
  // A build tree links the compiler that built it, since the machine may have no other.
  if (const fs::path own = resource_folder() / "c++"; for_host && fs::exists(own))
    return {fs::read_symlink(own), compilers.front()};
  for (const Json& entry : compilers) {
    if (const auto program = find_program(entry.at("command"))) return {*program, entry};
  }
  refuse(
      "cannot find the compiler {}: install the Debian package {}, or name another with --compiler "
      "PROGRAM",
      compilers.front().at("command").get<std::string>(),
      compilers.front().at("package").get<std::string>());
}

std::istringstream ask(const Json& lender, const Words& question) {
  Words command = lender.at("command");
  const auto program = find_program(command.front());
  if (!program) {
    refuse("cannot find {}, whose libraries the compiler needs: install the Debian package {}",
           command.front(), lender.at("package").get<std::string>());
  }
  command.front() = program->string();
  override_with(command, question);
  return std::istringstream(run_process(command, TemporaryFolder()).output);
}

// Clang has no C or C++ library for these cores, so it borrows the headers and archives of the
// compiler that the entry names (the "lender").
Words borrowed_headers(const Json& lender) {
  Words flags;
  std::istringstream listing = ask(lender, {"-xc++", "-fsyntax-only", "-Wp,-v", "/dev/null"});
  for (std::string line; std::getline(listing, line);) {
    if (line.starts_with(" /")) flags.push_back("-idirafter" + line.substr(1));
  }
  return flags;
}

Words borrowed_archives(const Json& lender, Words abi_flags) {
  Words flags;
  abi_flags.emplace_back();
  for (const std::string archive : {"libc.a", "libgcc.a"}) {
    abi_flags.back() = "-print-file-name=" + archive;
    std::string path;
    std::getline(ask(lender, abi_flags), path);
    if (path == archive) {
      refuse("cannot find {} for the core: install the Debian package {}", archive,
             lender.at("package").get<std::string>());
    }
    flags.push_back("-L" + fs::path(path).parent_path().string());
  }
  return flags;
}

// The ABI's name and flags. The one that needs no flags is the target's usual one.
std::pair<std::string, Words> choose_float_abi(const Json& entry, const Target& target,
                                               const std::string& named) {
  const auto abis = entry.value("float_abis", std::map<std::string, Words>{});
  for (const auto& [name, flags] : abis) {
    if (named.empty() ? flags.empty() : name == named) return {name, flags};
  }
  if (named.empty()) return {};
  if (abis.empty())
    throw UsageError(fmt::format("--float-abi: {} has only one float ABI", target.name));
  throw UsageError(fmt::format("--float-abi: {} has {}, and not {}", target.name,
                               fmt::join(std::views::keys(abis), " and "), named));
}

// So that code for a scalable vector unit can be tested at any length.
void set_vector_bits(Words& emulator) {
  constexpr std::string_view key = "vlen=";
  const char* const given = std::getenv("ETCH_VECTOR_BITS");
  for (std::string& word : emulator) {
    if (given == nullptr || *given == '\0' || word.find(key) == std::string::npos) continue;
    const std::set<std::string> lengths{"128", "256", "512", "1024"};
    if (!lengths.contains(given))
      refuse("ETCH_VECTOR_BITS is {:?}, and has to be 128, 256, 512 or 1024", std::string(given));
    word = word.substr(0, word.find(key) + key.size()) + given;
  }
}

Json entry_of(const Target& target) {
  return Json::parse(read_file(resource_folder() / "harness" / "toolchains.json"))
      .at(target.toolchain);
}

Toolchain compiler_of(const Json& entry, const Target& target, const ToolOptions& options,
                      bool links) {
  const auto [abi, abi_flags] = choose_float_abi(entry, target, options.float_abi);
  const auto [compiler, flags] =
      choose_compiler(entry.at("compilers"), options.compiler, !entry.contains("emulator"));
  Toolchain tools;
  tools.platform_source = entry.at("platform").get<std::string>();
  tools.counts_instructions = entry.at("platform") != "hosted.cpp";
  tools.timings = entry.value("timings", "");
  tools.float_abi = abi;
  tools.compile = {compiler.string(), "-std=c++17", "-fno-exceptions", "-fno-rtti",
                   "-fno-math-errno"};
  append(tools.compile, flags.at("compile"));
  override_with(tools.compile, abi_flags);
  const Json lender = flags.value("borrows", Json());
  if (!lender.is_null()) append(tools.compile, borrowed_headers(lender));
  append(tools.compile, options.flags);
  if (!links) return tools;
  tools.link = tools.compile;
  tools.link.push_back("-L" + (resource_folder() / "harness").string());
  if (!lender.is_null())
    append(tools.link, borrowed_archives(lender.value("archives", lender), abi_flags));
  append(tools.link, flags.at("link"));
  return tools;
}

}  // namespace

Toolchain find_compiler(const Settings& settings, const ToolOptions& options) {
  return compiler_of(entry_of(settings.target), settings.target, options, false);
}

Toolchain find_linker(const Settings& settings, const ToolOptions& options) {
  return compiler_of(entry_of(settings.target), settings.target, options, true);
}

Toolchain find_toolchain(const Settings& settings, const ToolOptions& options) {
  const Json entry = entry_of(settings.target);
  Toolchain tools = compiler_of(entry, settings.target, options, true);
  if (settings.workers > 1) {
    if (tools.counts_instructions)
      refuse("the emulated {} has one core, so it cannot run --threads {}", settings.target.name,
             settings.workers);
    tools.compile.emplace_back("-fopenmp");
    tools.link.emplace_back("-fopenmp");
  }

  if (entry.contains("emulator")) {
    tools.emulator = entry.at("emulator").at("command");
    const auto program = find_program(tools.emulator.front());
    if (!program) {
      refuse("cannot find the emulator {}: install the Debian package {}", tools.emulator.front(),
             entry.at("emulator").at("package").get<std::string>());
    }
    tools.emulator.front() = program->string();
    set_vector_bits(tools.emulator);
    tools.forgives_misalignment = entry.at("emulator").value("forgives_misalignment", false);
    if (settings.language == Language::c) {
      for (const std::string& flag : entry.at("emulator").value("flags_for_c", Words{}))
        tools.compile.push_back(flag);
    }
  }
  return tools;
}

}  // namespace etch::importer
