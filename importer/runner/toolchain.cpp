#include "runner/toolchain.hpp"

#include <nlohmann/json.hpp>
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

// Clang comes without C and C++ libraries for these cores, so it takes the headers and the archives
// of the compiler that the entry names. Gives the flags for compiling and those for linking.
std::pair<Words, Words> borrowed_flags(const Json& lender) {
  const auto ask = [&](const Words& question) {
    Words command = lender.at("command");
    const auto program = find_program(command.front());
    if (!program) {
      refuse("cannot find {}, whose headers the compiler needs: install the Debian package {}",
             command.front(), lender.at("package").get<std::string>());
    }
    command.front() = program->string();
    append(command, question);
    return std::istringstream(run_process(command, TemporaryFolder()).output);
  };
  std::pair<Words, Words> flags;
  std::istringstream listing = ask({"-xc++", "-fsyntax-only", "-Wp,-v", "/dev/null"});
  for (std::string line; std::getline(listing, line);) {
    if (line.starts_with(" /")) flags.first.push_back("-idirafter" + line.substr(1));
  }
  for (const std::string archive : {"libc.a", "libgcc.a"}) {
    std::string path;
    std::getline(ask({"-print-file-name=" + archive}), path);
    flags.second.push_back("-L" + fs::path(path).parent_path().string());
  }
  return flags;
}

}  // namespace

Toolchain find_toolchain(const Settings& settings, const ToolOptions& options) {
  const fs::path harness = resource_folder() / "harness";
  const Json entry =
      Json::parse(read_file(harness / "toolchains.json")).at(settings.target.toolchain);
  const auto [compiler, flags] =
      choose_compiler(entry.at("compilers"), options.compiler, !entry.contains("emulator"));

  Toolchain tools;
  tools.platform_source = entry.at("platform").get<std::string>();
  tools.counts_instructions = entry.at("platform") != "hosted.cpp";
  tools.compile = {compiler.string(), "-std=c++17", "-fno-exceptions", "-fno-rtti",
                   "-fno-math-errno"};
  append(tools.compile, flags.at("compile"));
  const auto [headers, archives] =
      flags.contains("borrows") ? borrowed_flags(flags.at("borrows")) : std::pair<Words, Words>{};
  append(tools.compile, headers);
  if (settings.workers > 1) {
    if (tools.counts_instructions)
      refuse("the emulated {} has one core, so it cannot run --threads {}", settings.target.name,
             settings.workers);
    tools.compile.emplace_back("-fopenmp");
  }
  append(tools.compile, options.flags);
  tools.link = tools.compile;
  tools.link.push_back("-L" + harness.string());
  append(tools.link, archives);
  append(tools.link, flags.at("link"));

  if (entry.contains("emulator")) {
    tools.emulator = entry.at("emulator").at("command");
    const auto program = find_program(tools.emulator.front());
    if (!program) {
      refuse("cannot find the emulator {}: install the Debian package {}", tools.emulator.front(),
             entry.at("emulator").at("package").get<std::string>());
    }
    tools.emulator.front() = program->string();
  }
  return tools;
}

}  // namespace etch::importer
