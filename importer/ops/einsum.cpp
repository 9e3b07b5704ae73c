// Einsum, as transposes, sums and one matrix product per pair of operands, from left to right.
#include <algorithm>
#include <cctype>

#include "lower/registry.hpp"

namespace etch::importer {
namespace {

// The axes of an ellipsis are labelled with digits, '0' being the last of them.
std::string ellipsis_labels(int count) {
  std::string labels;
  while (count-- > 0) labels += static_cast<char>('0' + count);
  return labels;
}

bool has(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

template <class Predicate>
std::string those(std::string labels, Predicate keep) {
  std::erase_if(labels, std::not_fn(keep));
  return labels;
}

// Parses one term into its labels. `spanned` maps the number of letters to the axes of the
// ellipsis.
std::string parse_term(std::string term, const std::function<int(int)>& spanned) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, [](unsigned char label) { return std::isalpha(label) != 0; }))
    refuse("the equation's term {:?} may hold only letters and one ellipsis", term);
  if (dots != std::string::npos)
    term.insert(dots, ellipsis_labels(spanned(static_cast<int>(term.size()))));
  return term;
}

struct Labelled {
  Value* value;
  std::string labels;

  [[nodiscard]] Integers axes_of(std::string_view wanted) const {
    Integers axes;
    for (const char label : wanted) axes.push_back(static_cast<std::int64_t>(labels.find(label)));
    return axes;
  }
  [[nodiscard]] Shape shape_of(std::string_view wanted) const {
    Shape shape;
    for (const std::int64_t axis : axes_of(wanted)) shape.push_back(value->shape[axis]);
    return shape;
  }
  [[nodiscard]] Extent count_of(std::string_view wanted) const {
    return TensorType{value->type, shape_of(wanted)}.count();
  }

  // With its axes in the order of `wanted`, and an axis of 1 for each label that it lacks.
  Value* arranged(Builder& b, const std::string& wanted) const {
    Integers missing;
    for (int axis = 0; axis < std::ssize(wanted); ++axis) {
      if (!has(labels, wanted[axis])) missing.push_back(axis);
    }
    const std::string own = those(wanted, [&](char label) { return has(labels, label); });
    return b.unsqueeze(b.transpose(value, axes_of(own)), missing);
  }
};

// Drops the axes of 1, which broadcast, and takes the diagonal of each repeated label.
Labelled simplified(Builder& b, Labelled term) {
  for (int axis = term.value->rank() - 1; axis >= 0; --axis) {
    if (term.value->shape[axis] != 1) continue;
    term.value = b.squeeze(term.value, {axis});
    term.labels.erase(axis, 1);
  }
  for (int axis = 0; axis < term.value->rank(); ++axis) {
    const char label = term.labels[axis];
    const int twin = static_cast<int>(term.labels.rfind(label));
    if (twin == axis) continue;
    const Extent size = term.value->shape[axis];
    b.require_equal(size, term.value->shape[twin],
                    fmt::format("the label {} has the extents {} and {}", label, size,
                                term.value->shape[twin]));
    Value* square = b.move_axis(b.move_axis(term.value, twin, -1), axis, -1);
    square =
        b.reshape(square, joined({part_of(square->shape, 0, square->rank() - 2), {size * size}}));
    Value* diagonal =
        size.is_constant()
            ? b.slice(square, -1, 0, size, size.constant() + 1)
            : b.gather(square, b.multiply(b.iota(DType::int64, size), b.sizes({size + 1}, {})), -1);
    term.labels.erase(twin, 1).erase(axis, 1);
    return simplified(b, {diagonal, term.labels + label});
  }
  return term;
}

Labelled summed_down(Builder& b, const Labelled& term, std::string_view needed) {
  const auto is_needed = [&](char label) { return has(needed, label); };
  const Integers axes = term.axes_of(those(term.labels, std::not_fn(is_needed)));
  return {b.squeeze(b.reduce(Reduction::sum, term.value, axes), axes),
          those(term.labels, is_needed)};
}

Labelled contracted(Builder& b, Labelled left, Labelled right, const std::string& needed) {
  left = summed_down(b, left, needed + right.labels);
  right = summed_down(b, right, needed + left.labels);
  const std::string shared =
      those(left.labels, [&](char label) { return has(right.labels, label); });
  for (const char label : shared) {
    const Extent own = left.count_of({&label, 1});
    const Extent other = right.count_of({&label, 1});
    b.require_equal(own, other,
                    fmt::format("the label {} has the extents {} and {}", label, own, other));
  }
  const auto is_own = [&](char label) { return !has(shared, label); };
  const std::string rows = those(left.labels, is_own);
  const std::string columns = those(right.labels, is_own);
  const std::string batch = those(shared, [&](char label) { return has(needed, label); });
  const std::string depth = those(shared, [&](char label) { return !has(needed, label); });
  const std::string labels = batch + rows + columns;
  if (depth.empty())
    return {b.multiply(left.arranged(b, labels), right.arranged(b, labels)), labels};

  const auto matrices = [&](const Labelled& term, const std::string& down,
                            const std::string& across) {
    return b.reshape(term.arranged(b, batch + down + across),
                     joined({term.shape_of(batch), {term.count_of(down), term.count_of(across)}}));
  };
  Value* first = matrices(left, rows, depth);
  Value* product = b.matmul(first, matrices(right, depth, columns));
  return {b.reshape(product, joined({left.shape_of(batch + rows), right.shape_of(columns)})),
          labels};
}

std::string output_labels(const std::string& equation, const std::string& all) {
  int spanned = 0;
  while (has(all, static_cast<char>('0' + spanned))) ++spanned;
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string::npos) {
    std::string single =
        those(all, [&](char label) { return label >= 'A' && std::ranges::count(all, label) == 1; });
    std::ranges::sort(single);
    return ellipsis_labels(spanned) + single;
  }
  std::string labels = parse_term(equation.substr(arrow + 2), [&](int) { return spanned; });
  for (const char label : labels) {
    if (!has(all, label) || std::ranges::count(labels, label) > 1)
      refuse("the output's label {} must be among the inputs', and appear only once", label);
  }
  return labels;
}

void einsum(OnnxNode& node) {
  Builder& b = node.builder;
  const std::string equation = those(node.text("equation"), [](char each) { return each != ' '; });
  std::string rest = equation.substr(0, equation.find("->")) + ',';
  if (std::ranges::count(rest, ',') != std::ssize(node.inputs()))
    refuse("the equation {:?} does not have a term for each of {} inputs", equation,
           node.inputs().size());
  std::vector<Labelled> terms;
  std::string all;
  while (!rest.empty()) {
    Value* value = node.input(static_cast<int>(terms.size()));
    const std::string term = rest.substr(0, rest.find(','));
    rest.erase(0, term.size() + 1);
    const std::string labels =
        parse_term(term, [&](int letters) { return value->rank() - letters; });
    if (std::ssize(labels) != value->rank())
      refuse("the term {:?} does not suit an input of rank {}", term, value->rank());
    all += labels;
    terms.push_back(simplified(b, {b.widened(value), labels}));
  }
  const std::string output = output_labels(equation, all);

  Labelled result = terms.front();
  for (std::size_t next = 1; next < terms.size(); ++next) {
    std::string needed = output;
    for (std::size_t later = next + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contracted(b, result, terms[next], needed);
  }
  node.set_output(b.cast(summed_down(b, result, output).arranged(b, output), node.input(0)->type));
}

const Family family("Linear algebra", {{"Einsum", einsum}});

}  // namespace
}  // namespace etch::importer
