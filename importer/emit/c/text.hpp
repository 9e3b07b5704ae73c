// Tidies lines of C, so that the rest of the printer can write each in its most general form.
#pragma once

#include <string>
#include <string_view>

namespace etch::importer::c {

// Integer arithmetic with its constants folded: "(i + 1) * 4 + 0 * 2 - 4" becomes "i * 4". Binary
// operators have to stand between spaces.
std::string simplified(std::string_view expression);

// Gives braces to each `if` and `for` that has its one statement on the same line.
std::string braced(std::string_view code);

// Drops the declarations that nothing has come to use, since they would draw warnings.
std::string without_unused(std::string_view code);

}  // namespace etch::importer::c
