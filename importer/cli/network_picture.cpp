// Lays the network out on a grid, and draws it as SVG.
#include "cli/network_picture.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer {

namespace {

constexpr std::size_t most_layers = 1000;
constexpr std::size_t longest_label = 28;
constexpr int box_width = 220;
constexpr int box_height = 40;
constexpr int column_width = 250;
constexpr int row_height = 60;

// An input, a layer or an output. It lies one row below the lowest box that it reads from.
struct Box {
  std::string name;
  std::string detail;
  std::set<std::size_t> sources;
  const LayerSummary* layer = nullptr;
  double share = 0;  // of the costliest layer's cost
  int row = 0;
  int column = 0;

  [[nodiscard]] int left() const { return 1 + column * column_width; }
  [[nodiscard]] int top() const { return 1 + row * row_height; }
};

std::vector<Box> boxes_of(const Compilation& compilation, const std::vector<LayerSummary>& layers,
                          const std::vector<double>& costs) {
  const Plan& plan = compilation.plan;
  const Graph& graph = compilation.imported.graph;
  std::vector<Box> boxes;
  // The boxes that write each buffer. A concatenation has several.
  std::map<int, std::set<std::size_t>> writers;
  const auto buffer_of = [&](const Port& port) { return plan[plan.owner(port.value)].buffer; };
  for (const Port& input : graph.inputs) {
    writers[buffer_of(input)].insert(boxes.size());
    boxes.push_back({input.name, input.value->text(), {}});
  }
  const double most = costs.empty() ? 0 : std::ranges::max(costs);
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const LayerSummary& layer = layers[index];
    Box box{layer.node, layer.operation, {}, &layer, most > 0 ? costs[index] / most : 0};
    for (const Access& read : plan.steps[layer.step].reads)
      box.sources.insert(writers[read.buffer].begin(), writers[read.buffer].end());
    for (const int written : plan.steps[layer.step].writes) writers[written].insert(boxes.size());
    boxes.push_back(std::move(box));
  }
  for (const Port& output : graph.outputs)
    boxes.push_back({output.name, output.value->text(), writers[buffer_of(output)]});
  return boxes;
}

// Each box takes the first free column at or after that of its lowest source.
void arrange(std::vector<Box>& boxes) {
  std::set<std::pair<int, int>> taken;
  for (Box& box : boxes) {
    for (const std::size_t source : box.sources) {
      if (boxes[source].row < box.row) continue;
      box.row = boxes[source].row + 1;
      box.column = boxes[source].column;
    }
    while (!taken.emplace(box.row, box.column).second) ++box.column;
  }
}

// A line that skips rows goes down the gap beside its source's column.
std::string line_between(const Box& from, const Box& to) {
  const int start = from.top() + box_height;
  const int gap = row_height - box_height;
  std::string path = fmt::format("M{} {}", from.left() + box_width / 2, start);
  if (to.row > from.row + 1) {
    path += fmt::format("L{} {}V{}", from.left() + (box_width + column_width) / 2, start + gap / 2,
                        to.top() - gap / 2);
  }
  return fmt::format("<path class=\"edge\" d=\"{}L{} {}\"/>\n", path, to.left() + box_width / 2,
                     to.top());
}

std::string drawing_of(const Box& box) {
  const std::string outline = fmt::format(R"(d="M{} {}h{}v{}h-{}z")", box.left(), box.top(),
                                          box_width, box_height, box_width);
  std::string svg =
      fmt::format(R"(<path class="{}" {}/><path class="cost" opacity="{:.2f}" {}/>)",
                  box.layer != nullptr ? "layer" : "port", outline, box.share, outline);
  for (int line = 0; const std::string& text : {box.name, box.detail}) {
    svg +=
        fmt::format(R"(<text x="{}" y="{}">{}</text>)", box.left() + 8,
                    box.top() + 16 + 16 * line++, escaped_for_html(shortened(text, longest_label)));
  }
  if (box.layer == nullptr)
    return fmt::format("<g><title>{}</title>{}</g>\n", escaped_for_html(box.name), svg);
  return fmt::format("<a href=\"#step{}\"><title>{}\n{}</title>{}</a>\n", box.layer->step,
                     escaped_for_html(comma_separated(box.layer->nodes)),
                     escaped_for_html(box.layer->result), svg);
}

}  // namespace

std::string escaped_for_html(std::string_view text) {
  std::string html;
  for (const char each : printable(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(each) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", static_cast<int>(each)) : std::string(1, each);
  }
  return html;
}

std::string network_picture(const Compilation& compilation, const std::vector<LayerSummary>& layers,
                            const std::vector<double>& costs) {
  if (layers.size() > most_layers)
    return fmt::format("<p>A network of more than {} layers is not drawn.</p>\n", most_layers);
  std::vector<Box> boxes = boxes_of(compilation, layers, costs);
  arrange(boxes);
  std::string lines;
  std::string drawings;
  int width = 0;
  int height = 0;
  for (const Box& box : boxes) {
    for (const std::size_t source : box.sources) lines += line_between(boxes[source], box);
    drawings += drawing_of(box);
    width = std::max(width, box.left() + column_width);
    height = std::max(height, box.top() + box_height + 1);
  }
  return fmt::format(
      "<p>Data flows downward. Each layer has the name of its ONNX node, and the more it costs the "
      "more orange it is.</p>\n<section class=\"tall\"><svg id=\"network\" width=\"{}\" "
      "height=\"{}\" aria-label=\"The network\">\n{}{}</svg></section>",
      width, height, lines, drawings);
}

}  // namespace etch::importer
