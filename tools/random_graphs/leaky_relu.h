/* LeakyRelu as a user would supply it with --custom to a model in C. Its results pass through the
   scratch, so that a scratch that overlaps a tensor gives wrong answers. */
enum { custom_leakyrelu_scratch = 64 };

static int custom_leakyrelu(etch_output y, etch_input x, const custom_leakyrelu_attributes* given,
                            void* scratch) {
  volatile float* const kept = (float*)scratch;
  ptrdiff_t count = 1;
  for (ptrdiff_t axis = 0; axis < x.rank; ++axis) count *= x.shape[axis];
  if (count != x.count || count != y.count) return ETCH_SIZE_MISMATCH;
  for (ptrdiff_t at = 0; at < count; ++at) {
    const float value = ((const float*)x.data)[at];
    kept[at % 16] = value > 0.0F ? value : value * given->alpha;
    ((float*)y.data)[at] = kept[at % 16];
  }
  return ETCH_OK;
}
