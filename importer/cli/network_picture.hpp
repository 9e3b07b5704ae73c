// The layers of a plan and the tensors that pass between them, drawn for `inspect`'s page.
#pragma once

#include "cli/compilation.hpp"

namespace etch::importer {

// HTML. Each layer links to its row of the table, and is shaded by its entry in `costs`.
std::string network_picture(const Compilation& compilation, const std::vector<LayerSummary>& layers,
                            const std::vector<double>& costs);

// Text that stays text in HTML, and in its attributes.
std::string escaped_for_html(std::string_view text);

}  // namespace etch::importer
