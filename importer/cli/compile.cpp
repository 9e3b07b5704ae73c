// etch compile: C++ source.
#include "cli/compilation.hpp"
#include "load/load.hpp"

namespace etch::importer {

int compile_command(const Options& options) {
  Compilation compilation;
  compilation.run(load_model(options.model), options.request, options);
  Files files = emit(*compilation.interface);
  files.merge(library_headers(options.settings.target));
  publish(files, options.output);
  return 0;
}

}  // namespace etch::importer
