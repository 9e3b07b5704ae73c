// Prints types and literals, exactly and in a form that is safe under -ffast-math.
#include "emit/spelling.hpp"

#include <cmath>

#include "base/error.hpp"
#include "emit/names.hpp"

namespace etch::importer {
namespace {

template <class T>
std::string float_literal(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  if (!std::isfinite(value)) {
    return fmt::format("etch::bit_cast<{}>(std::uint{}_t{{{:#x}}})", dtype_name<T>(), sizeof(T) * 8,
                       bit_cast<Bits>(value));
  }
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return sizeof(T) == 4 ? text + 'F' : text;
}

// An infinity or a NaN inside an expression goes through `non_finite`, which hides it from
// -ffast-math.
std::string kept_under_fast_maths(std::string item) {
  constexpr std::string_view bits = "etch::bit_cast";
  return item.starts_with(bits) ? item.replace(0, bits.size(), "etch::non_finite") : item;
}

}  // namespace

std::string cpp_type(DType type) {
  if (is_half_precision(type) || is_storage_type(type)) return fmt::format("etch::{}", type);
  return is_integral(type) ? "std::" + c_type(type) : c_type(type);
}

std::string c_type(DType type) {
  if (is_half_precision(type)) return "uint16_t";
  if (is_storage_type(type)) return "uint8_t";
  return fmt::format("{}{}", type, is_integral(type) ? "_t" : "");
}

std::string template_extents(const dims& declared) {
  std::vector<std::string> extents;
  for (const index_t extent : declared) {
    extents.push_back(is_bounded(extent) ? fmt::format("etch::upto({})", bound_of(extent))
                                         : std::to_string(extent));
  }
  return fmt::to_string(fmt::join(extents, ", "));
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char each : text) {
    // Octal escapes cannot run on into the next character, and an escaped ? starts no trigraph.
    const bool plain = each >= ' ' && each <= '~' && each != '"' && each != '\\' && each != '?';
    literal +=
        plain ? std::string(1, each) : fmt::format("\\{:03o}", static_cast<unsigned char>(each));
  }
  return literal + '"';
}

std::string comma_separated(const std::vector<std::string>& items) {
  return fmt::to_string(fmt::join(items, ", "));
}

std::string view_type(const std::string& element, const TensorType& type, const dims& order) {
  const dims extents = type.declared();
  const layout strides = rules::dense_layout(extents, order);
  const std::string listed = (extents.rank > 0 ? ", " : "") + template_extents(extents);
  if (rules::is_dense(strides, extents)) return fmt::format("etch::view<{}{}>", element, listed);
  if (rules::is_dense(strides, extents, channels_last_order::of(extents.rank)))
    return fmt::format("etch::channels_last<{}{}>", element, listed);
  return fmt::format("etch::ordered_view<{}, etch::order<{}>{}>", element, fmt::join(order, ", "),
                     listed);
}

std::string list_item(const Constant& constant, std::int64_t index) {
  return with_type(constant.type(), [&]<class T>(T) -> std::string {
    const T value = constant.elements<T>()[index];
    if constexpr (is_half<T> || is_storage<T>) {
      return fmt::format("{}::from_bits({:#x})", cpp_type(constant.type()), value.bits);
    } else if constexpr (is_float<T>) {
      return float_literal(value);
    } else if constexpr (std::is_same_v<T, std::uint64_t>) {
      return fmt::format("{}U", value);
    } else if constexpr (std::is_same_v<T, std::int64_t>) {
      return value == std::numeric_limits<T>::min() ? "INT64_MIN" : std::to_string(value);
    } else if constexpr (is_integer<T>) {
      return std::to_string(value);
    } else {
      return value ? "true" : "false";
    }
  });
}

std::string literal(float number) { return kept_under_fast_maths(float_literal(number)); }
std::string literal(double number) { return kept_under_fast_maths(float_literal(number)); }

std::string literal(const Constant& constant, std::int64_t index) {
  const std::string item = kept_under_fast_maths(list_item(constant, index));
  return is_integral(constant.type()) ? fmt::format("{}{{{}}}", cpp_type(constant.type()), item)
                                      : item;
}

std::string size_code(const Extent& extent, const Extent::Naming& name_of) {
  if (extent == std::numeric_limits<std::int64_t>::min()) return "INT64_MIN";
  return extent.print(
      name_of, {"etch::size_quotient", "etch::min_of", "etch::max_of", "etch::broadcast_extent"});
}

std::string bounded_sizes(const Shape& shape, const Extent::Naming& name_of) {
  std::string arguments;
  for (const Extent& extent : shape) {
    if (!extent.is_constant()) arguments += ", " + size_code(extent, name_of);
  }
  return arguments;
}

std::string library_call(std::string_view function, const std::vector<std::string>& options,
                         const std::vector<std::string>& arguments) {
  const std::string angled = options.empty() ? "" : fmt::format("<{}>", fmt::join(options, ", "));
  return fmt::format("etch::{}{}({})", function, angled, fmt::join(arguments, ", "));
}

std::string c_status(status code) {
  return upper_case(fmt::format("etch_{}", status_names[static_cast<int>(code)]));
}

std::string fail_if(std::string_view condition, status code, std::string_view where) {
  return fmt::format("if ({}) return {{etch::status::{}, {}}};", condition,
                     status_names[static_cast<int>(code)], string_literal(where));
}

}  // namespace etch::importer
