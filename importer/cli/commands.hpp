// The verbs of the etch command. Each returns its exit status, or throws a Refusal.
#pragma once

#include "emit/emit.hpp"
#include "emit/probe.hpp"
#include "lower/import.hpp"
#include "runner/toolchain.hpp"

namespace etch::importer {

struct Options {
  fs::path model;
  std::vector<std::string> files;  // FILE or NAME=FILE
  fs::path output;
  bool json = false;
  bool builds_program = false;  // so the budgets leave out the code
  bool only_estimates = false;  // never run a compiler to measure the stack, the code or the cycles
  Request request;
  Settings settings;
  EmitOptions emit;
  ToolOptions tools;
  std::optional<std::int64_t> max_flash;

  std::vector<std::string> tensors;  // inspect
  fs::path html;
  std::string graph;               // the stage after which to print it
  bool depfile = false;            // compile
  bool only_used_headers = false;  // compile
  bool probe = false;              // compile
  std::string title;  // the text that the name was derived from; empty if --name was used as is
  std::string package;
  fs::path data;  // verify
  double tolerance = 1e-3;
  int steps = 0;
  bool layers = false;
  std::vector<Target> targets;  // bench, which may compare several
  std::optional<double> clock;  // bench, in MHz
  bool markdown = false;        // ops
  Identity identity;            // relay
};

int inspect_command(const Options& options);
int compile_command(const Options& options);
int run_command(const Options& options);
int verify_command(const Options& options);
int bench_command(const Options& options);
int prepare_command(const Options& options);
int relay_command(const Options& options);
int ops_command(const Options& options);

}  // namespace etch::importer
