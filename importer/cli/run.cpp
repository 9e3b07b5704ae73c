// etch run: compile, build and execute.
#include "base/error.hpp"
#include "cli/calls.hpp"
#include "load/load.hpp"
#include "load/npy.hpp"

namespace etch::importer {

int run_command(const Options& options) {
  source::Model model = load_model(options.model);
  Request request = request_with_files(options, model);
  const Calls calls(request, model);
  Compilation compilation;
  compilation.run(std::move(model), request, options);
  const Imported& imported = compilation.imported;
  refuse_missing_inputs(imported);
  const Outputs outputs = calls.execute(compilation, options.tools);
  Files files;
  for (const Constant& output : outputs)
    files.emplace(fmt::format("output_{}.npy", files.size()), to_npy(output));
  LockedFolder(options.output).publish(files);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    fmt::print("output_{}.npy  {}{}  {}\n", index, outputs[index].type(), outputs[index].shape(),
               printable(imported.graph.outputs[index].name));
  }
  return 0;
}

}  // namespace etch::importer
