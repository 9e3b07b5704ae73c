// Decides the types and shapes of a model's inputs, from the file, the options and any sample data.
#pragma once

#include "lower/builder.hpp"
#include "lower/import.hpp"

namespace etch::importer {

// The names by which --dim and --max refer to the input's symbolic dimensions.
std::vector<std::string> dimension_names(const source::Declaration& input);

// The constant that `--const NAME=text` gives the declared input.
Constant pinned_value(const source::Declaration& declaration, const std::string& text);

// One type for each of `inputs`. Fills `result.samples`, and notes what it assumes.
std::vector<TensorType> settle_inputs(const std::vector<source::Declaration>& inputs,
                                      const Request& request, Builder& builder, Imported& result);

// The axis that --stream gives the input, from the front; -1 if none.
int time_axis(const source::Declaration& input, const Request& request);

}  // namespace etch::importer
