/* What server.h needs, on a board: all that it has there is the three functions of the user's. */

static int (*probe_read_byte)(void);
static void (*probe_write_byte)(uint8_t);
static uint32_t (*probe_read_cycles)(void);

static size_t probe_read(uint8_t* to, size_t most) {
  const int byte = probe_read_byte();
  (void)most;
  if (byte < 0) return 0;
  *to = (uint8_t)byte;
  return 1;
}

static void probe_write(const void* from, size_t bytes) {
  const uint8_t* next = (const uint8_t*)from;
  for (; bytes > 0; --bytes) probe_write_byte(*next++);
}

static uint32_t probe_payload_check(uint32_t crc, const void* data, size_t bytes) {
  return probe_crc(crc, data, bytes);
}

/* The counter may wrap once between two readings. */
static uint64_t probe_now(void) {
  static uint32_t last;
  static uint64_t total;
  const uint32_t cycles = probe_read_cycles();
  total += (uint32_t)(cycles - last);
  last = cycles;
  return total;
}

static void probe_set_mark(int mark) { (void)mark; }

/* Nothing here knows where the stack ends, so only as much is painted as a call should need. */
enum { probe_painted_words = (PROBE_STACK_BYTES) / 4 };
static const uint32_t probe_paint = 0xE7C4E7C4;
static volatile uintptr_t probe_painted;

static PROBE_NOINLINE void probe_paint_stack(void) {
  volatile uint32_t words[probe_painted_words];
  size_t index;
  for (index = 0; index < probe_painted_words; ++index) words[index] = probe_paint;
  probe_painted = (uintptr_t)words;
}

static void probe_record_stack(void) {
  const volatile uint32_t* const words = (const volatile uint32_t*)probe_painted;
  size_t untouched = 0;
  while (untouched < probe_painted_words && words[untouched] == probe_paint) ++untouched;
  probe_costs[probe_stack_cost] = 4 * (probe_painted_words - untouched);
  probe_costs[probe_stack_watched] = 4 * (size_t)probe_painted_words;
}

/* If the model were inlined, its frame would lie above the paint. */
static PROBE_NOINLINE etch_result probe_answered_call(void) {
  return probe_call_model(probe_arguments, probe_extents);
}

static void probe_settle_costs(void) {}
