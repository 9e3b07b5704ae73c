/* Answers the requests of protocol.h. It comes after that file and the model's binding, and before
   the functions below, which main.cpp defines for a process or an emulator and board.h for a board.

   A payload goes straight to its place, so there is no buffer. A damaged one is not acknowledged,
   and is overwritten when the host sends it again. */

/* NOLINTBEGIN(modernize-use-nullptr): this is C too. */

/* Gives how many bytes it has read, or 0 if there are none for now. */
static size_t probe_read(uint8_t* to, size_t most);
static void probe_write(const void* from, size_t bytes);
/* The CRC of a payload. Files and pipes damage nothing, so there it is 0 and takes no time. */
static uint32_t probe_payload_check(uint32_t crc, const void* data, size_t bytes);
static uint64_t probe_now(void);
static void probe_set_mark(int mark);
static void probe_paint_stack(void);
static void probe_record_stack(void);
static etch_result probe_answered_call(void);
/* A noisy clock needs more than one reading of each cost. */
static void probe_settle_costs(void);

/* After the model's steps comes a spare one, which is charged with what belongs to none. */
static uint64_t probe_costs[probe_first_step_cost + probe_step_count + 1];
static uint64_t* const probe_step_costs = probe_costs + probe_first_step_cost;
static bool probe_is_timing_steps;
static uint64_t probe_step_start;
static uint64_t probe_step_overhead;

static PROBE_NOINLINE void probe_record_step(int step) {
  uint64_t spent;
  probe_set_mark(step < probe_step_count ? probe_first_step_mark + step : probe_unmeasured_mark);
  spent = probe_now() - probe_step_start;
  probe_step_costs[step] += spent > probe_step_overhead ? spent - probe_step_overhead : 0;
  probe_step_start = probe_now();
  probe_set_mark(probe_unmeasured_mark);
}

/* The model calls this after each step. */
void PROBE_STEP_HOOK(int step) {
  if (probe_is_timing_steps) probe_record_step(step);
}

/* Finds what timing a step costs, from a step that does nothing. The first tries fill the caches.
 */
static void probe_calibrate(void) {
  int tries;
  probe_is_timing_steps = true;
  probe_step_overhead = 0;
  for (tries = 0; tries < 2; ++tries) {
    PROBE_STEP_HOOK(probe_step_count);
    probe_step_costs[probe_step_count] = 0;
    PROBE_STEP_HOOK(probe_step_count);
  }
  probe_step_overhead = probe_step_costs[probe_step_count];
  probe_is_timing_steps = false;
}

/* A call of its own, since reading the clock so often would slow the one that is timed whole. */
static void probe_time_steps(void) {
  memset(probe_step_costs, 0, probe_step_count * sizeof(uint64_t));
  probe_is_timing_steps = true;
  PROBE_STEP_HOOK(probe_step_count);
  (void)probe_call_model(probe_arguments, probe_extents);
  probe_is_timing_steps = false;
}

static PROBE_NOINLINE etch_result probe_measured_call(void) {
  etch_result outcome;
  uint64_t start;
  probe_paint_stack();
  start = probe_now();
  probe_set_mark(probe_unmeasured_mark);
  outcome = probe_answered_call();
  probe_set_mark(probe_whole_call_mark);
  probe_costs[probe_call_cost] = probe_now() - start;
  probe_record_stack();
  if (outcome.code != ETCH_OK) return outcome;
  probe_calibrate();
  probe_time_steps();
  probe_settle_costs();
  return outcome;
}

static probe_header probe_request;
static size_t probe_received; /* of the request's bytes, its header's among them */
static uint32_t probe_received_check;
static bool probe_is_greeted;
static uint32_t probe_served_ticket;
static etch_result probe_outcome;

/* Where the bytes of a `put` or a `get` are, or null if its part has no such bytes. */
static uint8_t* probe_requested_bytes(void) {
  size_t size = 0;
  void* start = NULL;
  if (probe_request.part == probe_arguments_part) {
    start = probe_arguments;
    size = sizeof probe_arguments;
  } else if (probe_request.part == probe_extents_part) {
    start = probe_extents;
    size = sizeof probe_extents;
  } else if (probe_request.part == probe_costs_part) {
    start = probe_costs;
    size = sizeof probe_costs;
  } else {
    start = probe_tensor(probe_request.part - probe_first_tensor_part, &size);
  }
  if (!start || probe_request.offset > size || probe_request.bytes > size - probe_request.offset)
    return NULL;
  return (uint8_t*)start + probe_request.offset;
}

static bool probe_request_is_next(void) {
  return probe_is_greeted && probe_request.ticket == probe_served_ticket + 1;
}

/* Gives true once a whole request has come undamaged, and false if the bytes run out before. The
   work for each byte is small and even, since a UART may hold only one while it is done. */
static bool probe_receive(void) {
  static uint8_t* payload;
  uint8_t* const header = (uint8_t*)&probe_request;
  uint8_t ignored;
  size_t count;
  for (;;) {
    if (probe_received == 0) probe_received_check = 0;
    if (probe_received < sizeof probe_request) {
      uint8_t* const next = header + probe_received;
      count = probe_read(next, sizeof probe_request - probe_received);
      if (count == 0) return false;
      if (probe_received < sizeof probe_magic && *next != probe_magic[probe_received]) {
        /* This is no message, but one may start at this very byte. */
        header[0] = *next;
        probe_received = header[0] == probe_magic[0] ? 1 : 0;
        probe_received_check = probe_crc(0, header, 1);
        continue;
      }
      probe_received_check = probe_crc(probe_received_check, next, count);
      probe_received += count;
      if (probe_received < sizeof probe_request) continue;
      if (probe_received_check != PROBE_CRC_RESIDUE) {
        probe_received = 0;
        continue;
      }
      if (probe_request.kind != probe_put) break;
      /* A second copy of a payload might be damaged, so it must not replace the first. */
      payload = probe_request_is_next() ? probe_requested_bytes() : NULL;
      probe_received_check = 0;
    } else if (probe_received - sizeof probe_request < probe_request.bytes) {
      const size_t done = probe_received - sizeof probe_request;
      uint8_t* const next = payload ? payload + done : &ignored;
      count = probe_read(next, payload ? (size_t)probe_request.bytes - done : 1);
      if (count == 0) return false;
      probe_received_check = probe_payload_check(probe_received_check, next, count);
      probe_received += count;
    } else if (probe_received_check == probe_request.payload_check) {
      break;
    } else {
      probe_received = 0;
    }
  }
  probe_received = 0;
  return true;
}

static void probe_reply(uint8_t kind, uint32_t part, const void* payload, size_t bytes) {
  probe_header* const reply = &probe_request;
  reply->kind = kind;
  reply->part = part;
  reply->bytes = bytes;
  reply->payload_check = probe_payload_check(0, payload, bytes);
  reply->header_check = probe_crc(0, reply, offsetof(probe_header, header_check));
  probe_write(reply, sizeof *reply);
  if (bytes > 0) probe_write(payload, bytes);
}

static void probe_answer(void) {
  const uint8_t kind = probe_request.kind;
  const bool is_next = probe_request_is_next();
  const bool is_repeat = probe_is_greeted && probe_request.ticket == probe_served_ticket;
  const bool moves_bytes = kind == probe_put || kind == probe_get;
  size_t length = 0;
  if (kind >= probe_done) return; /* a line that echoes has brought a reply back */
  if (kind != probe_hello &&
      (!(is_next || is_repeat) || (moves_bytes && !probe_requested_bytes()))) {
    probe_reply(probe_refused, 0, NULL, 0);
    return;
  }
  probe_served_ticket = probe_request.ticket;
  if (kind == probe_hello) {
    probe_is_greeted = true;
    probe_restart_model();
    probe_reply(probe_done, probe_weights_check(), PROBE_IDENTITY, sizeof PROBE_IDENTITY - 1);
  } else if (kind == probe_get) {
    probe_reply(probe_done, 0, probe_requested_bytes(), (size_t)probe_request.bytes);
  } else if (kind == probe_call || kind == probe_measure) {
    if (is_next) probe_outcome = kind == probe_call ? probe_answered_call() : probe_measured_call();
    while (length < 1024 && probe_outcome.where[length] != '\0') ++length;
    probe_reply(probe_done, (uint32_t)probe_outcome.code, probe_outcome.where, length);
  } else {
    if (is_next && kind == probe_clear) probe_clear_arena();
    probe_reply(probe_done, 0, NULL, 0);
  }
}

/* Returns when the bytes run out. A later call goes on from there, even within a message. */
static void probe_serve(void) {
  while (probe_receive()) probe_answer();
}

/* NOLINTEND(modernize-use-nullptr) */
