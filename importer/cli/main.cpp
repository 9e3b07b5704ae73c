// The command line.
#include <CLI/CLI.hpp>
#include <ranges>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/version.hpp"
#include "cli/compilation.hpp"
#include "package/package.hpp"
#include "runner/board.hpp"

namespace etch::importer {
namespace {

constexpr int refused = 1;
constexpr int wrong_usage = 2;

std::int64_t parse_size(std::string_view text, std::string_view option) {
  const auto size = whole_number(text);
  if (!size || *size > limits::elements) {
    throw UsageError(
        fmt::format("{}: {:?} is not a size from 0 to {}", option, text, limits::elements));
  }
  return *size;
}

// An option that may be repeated, with one word each time.
CLI::Option* add_repeated(CLI::App& app, const std::string& name, const std::string& form,
                          const std::string& help,
                          const std::function<void(const std::string&)>& take) {
  const auto take_all = [take](const std::vector<std::string>& words) {
    std::ranges::for_each(words, take);
  };
  return app.add_option_function<std::vector<std::string>>(name, take_all, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

// An option of the form NAME=VALUE. Unless the value may be a path, it follows the last equals
// sign.
CLI::Option* add_named(CLI::App& app, const std::string& name, const std::string& form,
                       const std::string& help,
                       const std::function<void(std::string, std::string)>& take) {
  return add_repeated(app, name, form, help, [=](const std::string& word) {
    const std::size_t split = form.ends_with("FILE") ? word.find('=') : word.rfind('=');
    if (split == std::string::npos)
      throw UsageError(fmt::format("{} takes {}, not {:?}", name, form, word));
    take(word.substr(0, split), word.substr(split + 1));
  });
}

void add_request_options(CLI::App& app, Request& request) {
  add_named(app, "--dim", "NAME=N", "Fix a symbolic dimension",
            [&](const std::string& name, const std::string& size) {
              request.dimensions[name] = parse_size(size, "--dim");
            });
  add_named(app, "--shape", "INPUT=1,3,64,64", "Fix a whole input's shape",
            [&](const std::string& name, const std::string& sizes) {
              Integers& shape = request.shapes[name] = {};
              for (const auto size : std::views::split(sizes, ','))
                shape.push_back(parse_size({size.begin(), size.end()}, "--shape"));
            });
  add_repeated(app, "--max", "NAME=N|N",
               "Keep a dimension variable up to N; alone, the capacity of data-dependent extents",
               [&](const std::string& word) {
                 const std::size_t split = word.rfind('=');
                 const std::int64_t size = parse_size(word.substr(split + 1), "--max");
                 if (split == std::string::npos) {
                   request.capacity = size;
                 } else {
                   request.bounds[word.substr(0, split)] = size;
                 }
               });
  add_named(
      app, "--const", "NAME=VALUE|FILE", "Replace an input by a constant",
      [&](const std::string& name, const std::string& value) { request.constants[name] = value; });
  add_named(
      app, "--state", "INPUT=OUTPUT",
      "Keep an output inside the model, as an input of the next call",
      [&](const std::string& input, const std::string& output) { request.states[input] = output; });
  add_named(app, "--custom", "DOMAIN.OP=FILE",
            "Compute an operator with the function in this header",
            [&](const std::string& op, const std::string& header) {
              request.customs[op.starts_with("ai.onnx.") && op.find('.', 8) == std::string::npos
                                  ? op.substr(8)
                                  : op] = header;
            });
  add_named(
      app, "--custom-output", "TENSOR=float[1,8]",
      "The type of a custom operator's output, if the file lacks it",
      [&](const std::string& name, const std::string& type) { request.results[name] = type; });
  add_repeated(app, "--inputs", "NAME,...", "Start the model at these tensors",
               [&](const std::string& name) { request.inputs.push_back(name); })
      ->delimiter(',');
  add_repeated(app, "--outputs", "NAME,...", "End the model at these tensors",
               [&](const std::string& name) { request.outputs.push_back(name); })
      ->delimiter(',');
}

bool is_section(const std::string& text) {
  const auto plain = [](unsigned char each) {
    return std::isalnum(each) != 0 || each == '_' || each == '.';
  };
  return !text.empty() && std::ranges::all_of(text, plain);
}

void add_memories(CLI::App& app, const std::string& option, const std::string& form,
                  const std::string& help, std::vector<Memory>& memories) {
  add_named(app, option, form, help, [=, &memories](const std::string& name, std::string size) {
    const bool is_region = form.starts_with("NAME");
    if (is_region ? Identifiers().fresh(name) != name : !is_section(name))
      throw UsageError(
          fmt::format("{}: {:?} is not a {}", option, name,
                      is_region ? "lower-case name that C leaves free" : "section's name"));
    if (std::ssize(memories) == limits::memories)
      throw UsageError(fmt::format("{}: the limit is {} of them", option, limits::memories));
    if (std::ranges::count(memories, name, &Memory::name) > 0)
      throw UsageError(fmt::format("{} names {} twice", option, name));
    if (const std::string fault = CLI::AsSizeValue(false)(size); !fault.empty())
      throw UsageError(fmt::format("{}: {}", option, fault));
    memories.push_back({name, parse_size(size, option)});
  });
}

void add_section(CLI::App& app, const std::string& name, std::string& section,
                 const std::string& help) {
  app.add_option(name, section, help)->type_name("SECTION")->check([](const std::string& text) {
    return is_section(text) ? "" : "a section's name is made of letters, digits, _ and .";
  });
}

void add_budget(CLI::App& app, const std::string& name, std::optional<std::int64_t>& budget,
                const std::string& help) {
  app.add_option(name, budget, help + ", as in 65536, 64K or 2M")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("BYTES");
}

void add_schedule_options(CLI::App& app, Options& options) {
  Settings& settings = options.settings;
  const std::map<std::string, Schedule> schedules{{"balanced", Schedule::balanced},
                                                  {"fastest", Schedule::fastest},
                                                  {"smallest", Schedule::smallest},
                                                  {"chained", Schedule::chained}};
  app.add_option_function<std::string>(
         "--schedule",
         [&settings, schedules](const std::string& name) {
           settings.schedule = schedules.at(name);
         },
         "What the plan favours; `chained`, for tests, runs by rows wherever it can")
      ->check(CLI::IsMember(schedules));
  app.add_option("--by-rows", settings.by_rows,
                 "Ask a function of the caller's for each row of this image")
      ->type_name("INPUT");
  add_memories(app, "--memory", "NAME=BYTES", "A region of RAM for the arena, fastest first",
               settings.memories);
  add_memories(app, "--flash", "SECTION=BYTES", "A section for the busiest weights, fastest first",
               options.emit.flashes);
  app.add_flag("--yield", settings.yields,
               "Call a function of the caller's between layers and rows");
  CLI::Option* stream = add_named(
      app, "--stream", "INPUT=AXIS", "Take this input a chunk at a time along its time axis",
      [&options](const std::string& name, const std::string& axis) {
        const bool from_end = axis.starts_with('-');
        options.request.streams[name] =
            parse_size(axis.substr(from_end ? 1 : 0), "--stream") * (from_end ? -1 : 1);
        options.settings.io_in_arena = true;
      });
  const CLI::Range steps(std::int64_t{1}, limits::chunk);
  app.add_option("--chunk", settings.chunk,
                 "The steps of one call; by default the fewest that the strides allow")
      ->check(steps)
      ->needs(stream);
  app.add_option("--max-chunk", settings.max_chunk,
                 "Also take any multiple of the chunk up to this")
      ->check(steps)
      ->needs(stream);
}

// Queries for build systems. Like --version, they need no verb.
void add_queries(CLI::App& app) {
  const auto answer = [](const std::string& text) { throw CLI::CallForVersion(text, 0); };
  app.add_flag_callback(
         "--cmake-dir", [=] { answer(resource_folder() / "cmake"); },
         "Print the folder for CMake's etch_DIR")
      ->trigger_on_parse();
  app.add_flag_callback(
         "--include-dir", [=] { answer(resource_folder() / "include"); },
         "Print the folder of the library's headers")
      ->trigger_on_parse();
  app.add_option_function<std::string>(
         "--identifier", [=](const std::string& text) { answer(model_identifier(text)); },
         "Print the namespace and file stem of a model with this name")
      ->trigger_on_parse()
      ->type_name("NAME");
}

struct CommandLine {
  CLI::App app{"Compiles ONNX and .tflite models to C++ with no runtime and no heap.", "etch"};
  Options options;
  std::vector<std::string> cores;
  BoardOptions board;
  std::string backend;
  std::string name;
  std::map<const CLI::App*, int (*)(const Options&)> verbs;

  CLI::App& add_verb(const std::string& verb, const std::string& help, const std::string& example,
                     int (*run)(const Options&)) {
    CLI::App& command =
        *app.add_subcommand(verb, help)->footer("Example: etch " + verb + ' ' + example);
    verbs[&command] = run;
    return command;
  }

  CLI::App& with_model(CLI::App& command) {
    std::vector<std::string> names;
    for (const Target& each : targets()) names.emplace_back(each.name);
    command.add_option("MODEL", options.model, "An ONNX or .tflite file")->required();
    CLI::Option* target = add_repeated(command, "--target", "CORE", "The core to compile for",
                                       [&](const std::string& core) { cores.push_back(core); })
                              ->check(CLI::IsMember(names))
                              ->default_str("host");
    if (command.get_name() == "bench")
      target->delimiter(',')->description("The core to compile for, or several to compare: A,B");
    command.add_option("--backend", backend, "Use the portable kernels on the target's core")
        ->check(CLI::IsMember({"portable"}));
    command
        .add_option_function<std::string>(
            "--language",
            [&](const std::string& text) {
              options.settings.language = text == "c" ? Language::c : Language::cpp;
            },
            "`c` gives C99 that needs no library headers")
        ->check(CLI::IsMember({"c", "c++"}));
    command.add_option("--threads", options.settings.workers, "Plan for N workers")
        ->check(CLI::Range(1, 256));
    add_request_options(command, options.request);
    command.add_flag("--weights-at-run-time", options.request.weights_at_run_time,
                     "Put the weights in a file of their own, which `run` takes a pointer to");
    command
        .add_option("--reserve-nodes", options.request.reserved_nodes,
                    "Leave room in that file for an ensemble of N nodes")
        ->check(CLI::PositiveNumber)
        ->needs("--weights-at-run-time");
    command.add_option("--reserve-trees", options.request.reserved_trees, "And for N trees")
        ->check(CLI::PositiveNumber)
        ->needs("--reserve-nodes");
    command.add_flag("--no-winograd", options.settings.direct_convolution,
                     "Keep convolutions direct, with weights of their own size");
    command.add_flag("--reuse-inputs", options.settings.reuse_inputs,
                     "Let the plan overwrite an input once it is consumed");
    command.add_flag("--io-in-arena", options.settings.io_in_arena,
                     "Give inputs and outputs places in the arena");
    command
        .add_flag("--verify-passes", options.settings.verifies_passes,
                  "Check etch's own graph after every pass")
        ->envname("ETCH_VERIFY_PASSES");
    add_budget(command, "--max-ram", options.settings.max_ram,
               "Spend time to fit in this much RAM, or fail");
    add_schedule_options(command, options);
    add_budget(command, "--max-flash", options.max_flash,
               "Fail if the model needs more flash, and spend what is left on speed");
    command
        .add_flag("--estimate", options.only_estimates,
                  "Only estimate the stack, code and cycles; run no compiler to measure them")
        ->envname("ETCH_ESTIMATE");
    return command;
  }

  CLI::App& with_tools(CLI::App& command) {
    command.add_option("--compiler", options.tools.compiler, "The C++ compiler to build with")
        ->type_name("PROGRAM");
    add_repeated(command, "--flag", "FLAG", "A further compiler flag, as in --flag=-Os",
                 [&](const std::string& flag) { options.tools.flags.push_back(flag); });
    command.add_option("--float-abi", options.tools.float_abi, "In place of the core's usual one")
        ->check(CLI::IsMember({"hard", "softfp", "soft"}));
    return with_model(command);
  }

  CLI::App& with_board(CLI::App& command) {
    CLI::Option* port =
        command
            .add_option("--port", board.port,
                        "Use the board on this serial port, whose model was compiled with --probe")
            ->check([](const std::string& path) { return path.empty() ? "the name is empty" : ""; })
            ->type_name("DEVICE");
    command.add_option("--baud", board.baud, "The port's baud rate")
        ->check(CLI::Range(300, 100'000'000).description(""))
        ->capture_default_str()
        ->needs(port);
    command
        .add_option("--timeout", board.timeout,
                    "How long one call may take on the board; by default, enough for a slow core")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, 1e9).description(""))
        ->needs(port);
    return command;
  }

  void add_json(CLI::App& command) { command.add_flag("--json", options.json, "Print JSON"); }
  void add_files(CLI::App& command) {
    command.add_option("FILE", options.files,
                       ".npy or .pb inputs, in order or as NAME=FILE, or .npz");
  }
  void add_output(CLI::App& command) {
    command.add_option("-o,--output", options.output, "The folder to write to")
        ->type_name("DIR")
        ->check([](const std::string& path) { return path.empty() ? "the name is empty" : ""; })
        ->required();
  }

  CommandLine() {
    app.set_version_flag("--version", fmt::format("etch {}", version()));
    add_queries(app);
    app.require_subcommand(1);
    app.footer("Example: etch inspect model.onnx\n`etch VERB --help` lists a verb's options.");

    CLI::App& inspect = with_tools(
        add_verb("inspect", "Show RAM, flash, the cost per layer and every tensor's shape",
                 "model.onnx --target cortex-m4", inspect_command));
    inspect.add_option("TENSOR", options.tensors, "Show only these tensors");
    inspect
        .add_option("--html", options.html, "Write a page with the layers and the arena's chart")
        ->type_name("FILE");
    inspect
        .add_option("--graph", options.graph, "Print the graph after this stage, and nothing else")
        ->check(CLI::IsMember({"lower", "rewrite", "plan", "cost"}));
    add_json(inspect);

    CLI::App& compile =
        with_tools(add_verb("compile", "Write C++ source",
                            "model.onnx -o generated --target cortex-m4", compile_command));
    add_output(compile);
    compile.add_option("--name", name, "The namespace and file stem; by default the model file's");
    compile.add_flag("--weights-as-arrays", options.emit.weights_as_arrays,
                     "Write even large weights as C++ arrays");
    add_section(compile, "--weights-section", options.emit.weights_section,
                "The linker section for the weights");
    add_section(compile, "--arena-section", options.emit.arena_section,
                "The linker section for an arena that is declared with <NAME>_ARENA_ATTRIBUTES");
    compile.add_flag("--depfile", options.depfile,
                     "For build systems: write DIR/<name>.d, and always the same source files");
    compile.add_flag(
        "--only-used-headers", options.only_used_headers,
        "Leave out of the folder the library's headers that the model does not include");
    compile.add_flag("--probe", options.probe,
                     "Add <name>_probe, which serves the model to --port from your firmware");
    compile
        .add_option("--self-test", options.files,
                    "Add <name>_self_test, which checks the answers to these inputs")
        ->type_name("FILE");
    std::vector<std::string> kinds;
    for (const Package& each : packages()) kinds.emplace_back(each.name);
    compile
        .add_option("--package", options.package,
                    "Write a built library, or an ecosystem's package")
        ->check(CLI::IsMember(kinds));

    CLI::App& run =
        with_tools(add_verb("run", "Compile, build and execute; writes DIR/output_<i>.npy",
                            "model.onnx image.npy -o results", run_command));
    add_files(with_board(run));
    add_output(run);

    CLI::App& verify =
        with_tools(add_verb("verify", "Run on ONNX test data and compare with the expected outputs",
                            "model.onnx --data test_data_set_0", verify_command));
    verify
        .add_option(
            "--data", options.data,
            "A .npz file, or a folder of input_<i>.pb and output_<i>.pb or of test_data_set_*")
        ->type_name("DIR")
        ->required();
    verify
        .add_option("--tolerance", options.tolerance,
                    "For floats, relative to a value's magnitude plus the output's mean")
        ->check(CLI::NonNegativeNumber)
        ->capture_default_str();
    verify.add_option("--steps", options.steps, "For quantised outputs, in units of their scales")
        ->check(CLI::NonNegativeNumber)
        ->capture_default_str();
    verify.add_flag("--layers", options.layers,
                    "Compare each layer with the portable back end's, in place of the outputs");
    add_json(with_board(verify));

    CLI::App& bench =
        with_tools(add_verb("bench", "Time on the host, or count instructions on an emulated core",
                            "model.onnx --target cortex-m4", bench_command));
    add_files(with_board(bench));
    add_json(bench);
    bench.add_option("--clock", options.clock, "Turn cycles into time")
        ->type_name("MHZ")
        ->check(CLI::Range(0.001, 100000.0).description(""));
    bench
        .add_option("--wait-states", options.tools.wait_states,
                    "The cycles that flash makes a read wait")
        ->check(CLI::Range(0, 1000));

    add_output(
        with_board(with_tools(add_verb("prepare", "Build a model for another program to call",
                                       "model.onnx -o built", prepare_command))));

    // An internal verb, whose command line `prepare` prints. The empty group hides it from the
    // help.
    CLI::App& relay = with_board(*add_verb("relay", "", "", relay_command).group(""));
    relay.get_option("--port")->required();
    relay.get_option("--timeout")->required();
    relay.add_option("IDENTITY", options.identity.text)->required();
    relay.add_option("WEIGHTS", options.identity.weights_check)->required();

    CLI::App& ops = add_verb("ops", "List the supported operators", "--json", ops_command);
    add_json(ops);
    ops.add_flag("--markdown", options.markdown, "Print a Markdown table");
  }

  // The firmware knows its own target, back end and language, so those need not be given again.
  void connect(const CLI::App& command) {
    if (options.layers) {
      throw UsageError(
          "--layers needs other code than the firmware's, so it does not go with --port; to see a "
          "layer's result on the board, give --outputs to both `compile` and `run`");
    }
    options.tools.board = std::make_shared<Board>(board);
    if (command.get_name() == "relay") return;
    const auto known = [&](const char* option) {
      return command.count(option) == 0 ? options.tools.board->compiled_with(option) : "";
    };
    if (!known("--target").empty()) cores = {known("--target")};
    if (known("--backend") == "portable") backend = "portable";
    if (known("--language") == "c") options.settings.language = Language::c;
  }

  int run() {
    const CLI::App& command = *app.get_subcommands().front();
    if (cores.size() > 1 && (command.get_name() != "bench" || !board.port.empty()))
      throw UsageError("only bench takes more than one --target, and not with --port");
    if (!board.port.empty()) connect(command);
    if (cores.empty()) cores = {"host"};
    // Default to C, since Arduino's own cores have only GCC 7 and C++14.
    if (options.package == "arduino" && app.get_subcommands().front()->count("--language") == 0)
      options.settings.language = Language::c;
    if (options.settings.language == Language::c) backend = "portable";
    const EmitOptions& emit = options.emit;
    if (options.request.weights_at_run_time &&
        (!emit.flashes.empty() || !emit.weights_section.empty()))
      throw UsageError(
          "--weights-at-run-time links no weights, so there is no section to name for them");
    for (const std::string& core : cores) {
      Target& target = options.targets.emplace_back(find_target(core));
      if (!backend.empty()) target.backend = find_target(backend).backend;
    }
    options.settings.target = options.targets.front();
    options.settings.saves_flash = options.max_flash.has_value();
    // An input can be overwritten only if it is in the arena.
    options.settings.io_in_arena |= options.settings.reuse_inputs;
    options.emit.always_assembly = options.depfile && !options.emit.weights_as_arrays;
    const auto verb = verbs.at(app.get_subcommands().front());
    options.builds_program = verb != compile_command && verb != inspect_command;
    if (verb == compile_command) {
      options.title = name.empty() ? options.model.stem().string() : name;
      options.emit.name = model_identifier(options.title);
      if (options.emit.name == name) options.title.clear();
    }
    return verb(options);
  }
};

int complain(std::string_view message, int status) {
  std::fflush(stdout);
  fmt::print(stderr, "etch: {}\n", printable(message));
  return status;
}

}  // namespace
}  // namespace etch::importer

int main(int count, char** words) {
  using namespace etch::importer;
  CommandLine command_line;
  // Past a limit on file size a write should fail, as on a full disk, and not end the program.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    command_line.app.parse(count, words);
    const int status = command_line.run();
    if (std::fflush(stdout) != 0) refuse("cannot write the output: {}", std::strerror(errno));
    return status;
  } catch (const CLI::ParseError& error) {
    return command_line.app.exit(error) == 0 ? 0 : wrong_usage;
  } catch (const UsageError& error) {
    return complain(error.what(), wrong_usage);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", refused);
  } catch (const std::runtime_error& error) {
    return complain(error.what(), refused);
  } catch (const std::exception& error) {
    return complain(fmt::format("internal error, which is a fault in etch: {}", error.what()),
                    refused);
  }
}
