// The C spelling of each element-wise function, literal and cast.
#include "emit/c/scalars.hpp"

#include <fmt/args.h>

#include <cmath>
#include <map>

#include "base/error.hpp"
#include "emit/spelling.hpp"

namespace etch::importer::c {
namespace {

using Forms = std::map<Fn, std::string_view>;

// In all of these, {m} is the `maths_prefix`, {T} is the type, and {f} ends its literals.
const Forms& forms_for_any() {
  static const Forms forms{
      {Fn::equal, "{0} == {1}"},
      {Fn::not_equal, "{0} != {1}"},
      {Fn::less, "{0} < {1}"},
      {Fn::less_equal, "{0} <= {1}"},
      {Fn::greater, "{0} > {1}"},
      {Fn::greater_equal, "{0} >= {1}"},
      {Fn::logical_not, "!{0}"},
      {Fn::logical_and, "{0} && {1}"},
      {Fn::logical_or, "{0} || {1}"},
      {Fn::logical_xor, "{0} != {1}"},
      {Fn::where, "{0} ? {1} : {2}"},
      {Fn::max, "{0} < {1} ? {1} : {0}"},
      {Fn::min, "{1} < {0} ? {1} : {0}"},
      {Fn::clip, "{2} < ({0} < {1} ? {1} : {0}) ? {2} : {0} < {1} ? {1} : {0}"}};
  return forms;
}

const Forms& forms_for_floats() {
  static const Forms forms{
      {Fn::negate, "-{0}"},
      {Fn::square, "{0} * {0}"},
      {Fn::reciprocal, "1.0{f} / {0}"},
      {Fn::abs, "{m}fabs({0})"},
      {Fn::sign, "{0} > 0.0{f} ? 1.0{f} : {0} < 0.0{f} ? -1.0{f} : {0}"},
      {Fn::round, "{m}rint({0})"},
      {Fn::is_nan, "{0} != {0}"},
      {Fn::is_inf, "{m}fabs({0}) == INFINITY"},
      {Fn::relu, "{0} < 0.0{f} ? 0.0{f} : {0}"},
      {Fn::hard_swish,
       "{0} * ({0} < -3.0{f} ? 0.0{f} : {0} > 3.0{f} ? 1.0{f} : {0} / 6.0{f} + 0.5{f})"},
      {Fn::softsign, "{0} / (1.0{f} + {m}fabs({0}))"},
      {Fn::sigmoid, "1.0{f} / (1.0{f} + {m}exp(-{0}))"},
      {Fn::silu, "{0} / (1.0{f} + {m}exp(-{0}))"},
      {Fn::softplus, "({0} < 0.0{f} ? 0.0{f} : {0}) + {m}log1p({m}exp(-{m}fabs({0})))"},
      {Fn::mish, "{0} * {m}tanh(({0} < 0.0{f} ? 0.0{f} : {0}) + {m}log1p({m}exp(-{m}fabs({0}))))"},
      {Fn::gelu, "0.5{f} * {0} * (1.0{f} + {m}erf({0} * 0.70710678118654752{f}))"},
      {Fn::gelu_tanh,
       "{0} / (1.0{f} + {m}exp(-1.5957691216057308{f} * ({0} + 0.044715{f} * {0} * {0} * {0})))"},
      {Fn::add, "{0} + {1}"},
      {Fn::subtract, "{0} - {1}"},
      {Fn::multiply, "{0} * {1}"},
      {Fn::divide, "{0} / {1}"},
      {Fn::fmod, "{m}fmod({0}, {1})"},
      {Fn::pow, "{m}pow({0}, {1})"},
      {Fn::mod,
       "{m}copysign({m}fmod({0}, {1}) + ({m}fmod({0}, {1}) * {m}copysign(1.0{f}, {1}) < 0.0{f} ? "
       "{1} : 0.0{f}), "
       "{1})"},
      {Fn::max, "{0} < {1} || {1} != {1} ? {1} : {0}"},
      {Fn::min, "{1} < {0} || {1} != {1} ? {1} : {0}"},
      {Fn::leaky_relu, "{0} > 0.0{f} ? {0} : {0} * {1}"},
      {Fn::elu, "{0} < 0.0{f} ? {1} * {m}expm1({0}) : {0}"},
      {Fn::affine, "{0} * {1} + {2}"},
      {Fn::scaled_tanh, "{1} * {m}tanh({2} * {0})"},
      {Fn::zero_below, "{0} < {1} ? 0.0{f} : {0}"},
      {Fn::hard_sigmoid,
       "{0} * {1} + {2} < 0.0{f} ? 0.0{f} : {0} * {1} + {2} > 1.0{f} ? 1.0{f} : {0} * {1} + {2}"}};
  return forms;
}

// Signed overflow is undefined in C, so these compute in the unsigned type {U}, which wraps. {S} is
// 1 for a signed type.
const Forms& forms_for_integers() {
  static const Forms forms{
      {Fn::negate, "0u - ({U}){0}"},
      {Fn::square, "({U}){0} * ({U}){0}"},
      {Fn::abs, "{0} > 0 ? ({U}){0} : 0u - ({U}){0}"},
      {Fn::sign, "{0} == 0 ? 0u : {0} > 0 ? 1u : ~({U})0u"},
      {Fn::relu, "{0} > 0 ? {0} : 0"},
      {Fn::bitwise_not, "~({U}){0}"},
      {Fn::add, "({U}){0} + ({U}){1}"},
      {Fn::subtract, "({U}){0} - ({U}){1}"},
      {Fn::multiply, "({U}){0} * ({U}){1}"},
      {Fn::divide,
       "{1} == 0 ? 0 : {S} && {1} == ({T})-1 ? 0u - ({U}){0} : ({U})({0} / ({1} + !{1}))"},
      {Fn::fmod, "{1} == 0 || ({S} && {1} == ({T})-1) ? 0 : {0} % ({1} + !{1})"},
      {Fn::mod,
       "{1} == 0 || ({S} && {1} == ({T})-1) ? 0 : {0} % ({1} + !{1}) + ({0} % ({1} + !{1}) != 0 && "
       "({0} > 0) != ({1} > 0) ? {1} : 0)"},
      {Fn::bitwise_and, "{0} & {1}"},
      {Fn::bitwise_or, "{0} | {1}"},
      {Fn::bitwise_xor, "{0} ^ {1}"},
      {Fn::leaky_relu, "{0} > 0 ? ({U}){0} : ({U}){0} * ({U}){1}"},
      {Fn::shift_left,
       "({U}){1} >= 8 * sizeof({T}) ? 0 : ({U}){0} << ({1} & (8 * sizeof({T}) - 1))"},
      {Fn::shift_right,
       "({U}){1} >= 8 * sizeof({T}) ? ({T})({S} && {0} < 1 && {0} != 0 ? -1 : 0) : ({T})({0} >> "
       "({1} & (8 * sizeof({T}) - 1)))"}};
  return forms;
}

// The bits of the fraction, the exponent's bias, and the codes of the largest number and of NaN.
const std::map<DType, std::string_view>& float8_formats() {
  static const std::map<DType, std::string_view> formats{
      {DType::float8e4m3fn, "3u, 7u, 0x7Eu, 0x7Fu"},
      {DType::float8e4m3fnuz, "3u, 8u, 0x7Fu, 0x80u"},
      {DType::float8e5m2, "2u, 15u, 0x7Bu, 0x7Fu"},
      {DType::float8e5m2fnuz, "2u, 16u, 0x7Fu, 0x80u"}};
  return formats;
}

// A float16 or bfloat16 is rounded after each operation, as if it had been stored.
std::string rounded(DType type, const std::string& value) {
  return is_half_precision(type) ? loaded(type, to_stored(type, value)) : value;
}

}  // namespace

bool is_signed(DType type) {
  return with_type(type, []<class T>(T) { return std::is_signed_v<T>; });
}

std::string zero_of(const std::string& type) {
  return type == "float" ? "0.0f" : type == "double" ? "0.0" : type.starts_with('u') ? "0u" : "0";
}

std::string value_type(DType type) { return is_half_precision(type) ? "float" : c_type(type); }

std::string real_literal(double number, DType type) {
  if (std::isnan(number)) return "NAN";
  if (std::isinf(number)) return number < 0 ? "-INFINITY" : "INFINITY";
  std::string text =
      type == DType::float64 ? fmt::to_string(number) : fmt::to_string(static_cast<float>(number));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return type == DType::float64 ? text : text + 'f';
}

std::string stored_literal(const Constant& constant, std::int64_t index) {
  if (is_half_precision(constant.type()))
    return fmt::to_string(constant.elements<std::uint16_t>()[index]);
  if (is_storage_type(constant.type()))
    return fmt::to_string(+constant.elements<std::uint8_t>()[index]);
  return with_type(constant.type(), [&]<class T>(T) {
    const T element = constant.elements<T>()[index];
    if constexpr (std::is_floating_point_v<T>) {
      return real_literal(element, constant.type());
    } else if constexpr (std::is_same_v<T, bool>) {
      return fmt::to_string(element);
    } else if constexpr (std::is_unsigned_v<T>) {
      return fmt::format("{}{}", +element, sizeof(T) < 4 ? "" : "u");
    } else {
      const auto number = convert<std::int64_t>(element);
      return number == std::numeric_limits<std::int64_t>::min() ? std::string("INT64_MIN")
                                                                : fmt::to_string(number);
    }
  });
}

std::string loaded(DType type, const std::string& stored) {
  return is_half_precision(type) ? fmt::format("etch_from_{}({})", type, stored) : stored;
}

std::string to_stored(DType type, const std::string& value) {
  return is_half_precision(type) ? fmt::format("etch_to_{}({})", type, value) : value;
}

std::string_view maths_prefix(DType type) { return type == DType::float64 ? "" : "etch_"; }

std::optional<std::string> applied(Fn function, DType type,
                                   const std::vector<std::string>& operands) {
  const std::string_view maths = maths_prefix(type);
  if (is_storage_type(type) && function != Fn::where) return {};
  const Forms& own = is_floating(type) ? forms_for_floats() : forms_for_integers();
  const Forms& forms = own.contains(function) ? own : forms_for_any();
  // The rest of the functions of one float have libm's names.
  if (!forms.contains(function)) {
    if (!is_floating(type) || operands.size() != 1) return {};
    return rounded(type, fmt::format("{}{}({})", maths, function, operands[0]));
  }
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  for (const std::string& operand : operands) arguments.push_back(operand);
  arguments.push_back(fmt::arg("m", maths));
  arguments.push_back(fmt::arg("f", type == DType::float64 ? "" : "f"));
  arguments.push_back(fmt::arg("T", value_type(type)));
  arguments.push_back(fmt::arg("U", size_of(type) == 8 ? "uint64_t" : "uint32_t"));
  arguments.push_back(fmt::arg("S", is_signed(type) ? 1 : 0));
  const std::string text = fmt::vformat(forms.at(function), arguments);
  if (describe(function).is_predicate || &forms == &forms_for_any()) return text;
  if (!is_integral(type)) return rounded(type, text);
  return fmt::format("({})etch_wrapped{}({})", c_type(type), size_of(type) == 8 ? 64 : 32, text);
}

std::optional<std::string> converted(DType from, DType to, const std::string& operand) {
  if (to == DType::boolean) return operand + " != " + zero_of(value_type(from));
  if (is_half_precision(to) || is_storage_type(to)) {
    const bool is_exact = from == DType::float32 || size_of(from) < 4;
    const std::string real = (is_exact ? "(float)(" : "etch_to_odd((double)") + operand + ')';
    if (is_half_precision(to)) return rounded(to, real);
    if (!float8_formats().contains(to)) return {};
    return fmt::format("etch_to_float8({}, {})", real, float8_formats().at(to));
  }
  if (!is_floating(from) || is_floating(to)) return fmt::format("({}){}", value_type(to), operand);
  const std::int64_t bits = 8 * size_of(to);
  const std::string limit = fmt::format("{}INT{}_", is_signed(to) ? "" : "U", bits);
  return fmt::format("{0} != {0} ? 0 : {0} <= {1} ? {2} : {0} >= {3} ? {4}MAX : ({5}){0}", operand,
                     real_literal(is_signed(to) ? -std::exp2(bits - 1) : 0),
                     is_signed(to) ? limit + "MIN" : "0",
                     real_literal(std::exp2(is_signed(to) ? bits - 1 : bits)), limit, c_type(to));
}

}  // namespace etch::importer::c
