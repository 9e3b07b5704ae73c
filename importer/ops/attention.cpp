// The layers of transformers. ONNX's own definitions come down to products and softmaxes that fuse.
#include "infer/registry.hpp"

namespace etch::importer {
namespace {

const Family family("Attention", {
                                     {"Attention", by_standard_body},
                                     {"CausalConvWithState", by_standard_body},
                                     {"LinearAttention", by_standard_body},
                                     {"RotaryEmbedding", by_standard_body},
                                 });

}  // namespace
}  // namespace etch::importer
