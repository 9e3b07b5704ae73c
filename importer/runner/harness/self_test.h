/* Follows the steps of a self-test. It comes after the model's binding, `probe_known`, which holds
   the inputs and the answers, and `probe_output_names`. It does no arithmetic in floats. */

enum probe_test_action {
  probe_restart,
  probe_begin_call, /* the bytes are its arguments */
  probe_fill_input,
  probe_make_call, /* the bytes are the extents that it has to give */
  probe_check_unsigned,
  probe_check_signed,
  probe_check_floats
};

typedef struct probe_test_step {
  uint8_t action;
  uint8_t width; /* of an element */
  uint32_t tensor;
  uint32_t bytes;
  uint32_t first;  /* where they are in probe_known. For a check, these are the lowest values */
  uint32_t second; /* and these are the highest */
} probe_test_step;

/* An element's bits as an unsigned number that is in the same order as the elements' values. The
   most negative NaN is first, and the most positive is last. */
static uint64_t probe_rank(const probe_test_step* step, const uint8_t* element) {
  const uint64_t sign = (uint64_t)1 << 63;
  uint64_t bits = 0;
  int index;
  for (index = 0; index < step->width; ++index) bits = bits >> 8 | (uint64_t)element[index] << 56;
  if (step->action == probe_check_unsigned) return bits;
  return step->action == probe_check_floats && (bits & sign) != 0 ? ~bits : bits ^ sign;
}

static bool probe_is_in_range(const probe_test_step* step, const uint8_t* output) {
  uint32_t at;
  for (at = 0; at < step->bytes; at += step->width) {
    const uint64_t rank = probe_rank(step, output + at);
    if (rank < probe_rank(step, probe_known + step->first + at) ||
        rank > probe_rank(step, probe_known + step->second + at))
      return false;
  }
  return true;
}

static etch_result probe_follow(const probe_test_step* step, size_t count) {
  etch_result outcome = {ETCH_OK, ""};
  for (; count > 0 && outcome.code == ETCH_OK; --count, ++step) {
    const uint8_t* const known = probe_known + step->first;
    size_t room;
    void* const tensor = probe_tensor(step->tensor, &room);
    if (step->action == probe_restart) {
      probe_restart_model();
    } else if (step->action == probe_begin_call) {
      probe_clear_arena();
      memmove(probe_arguments, known, step->bytes);
    } else if (step->action == probe_make_call) {
      outcome = probe_call_model(probe_arguments, probe_extents);
      if (outcome.code != ETCH_OK || memcmp(probe_extents, known, step->bytes) == 0) continue;
      outcome.code = ETCH_INVALID_VALUE;
      outcome.where = "the outputs' shapes";
    } else if (tensor && step->action == probe_fill_input) {
      memmove(tensor, known, step->bytes);
    } else if (tensor && !probe_is_in_range(step, (const uint8_t*)tensor)) {
      outcome.code = ETCH_INVALID_VALUE;
      outcome.where = probe_output_names[step->tensor - probe_input_count];
    }
  }
  return outcome;
}
