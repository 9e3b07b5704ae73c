// The two kinds of error that are the user's to fix. Any other exception is a bug in etch.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>

namespace etch::importer {

// The model or its data cannot be compiled correctly. The message is for the user.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The command line is invalid.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  throw Refusal(fmt::format(text, std::forward<Arguments>(arguments)...));
}

}  // namespace etch::importer
