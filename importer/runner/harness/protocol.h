/* The messages between etch and a model that it runs elsewhere: in a process, in an emulator or on
   a board. This is C99 and C++, for little-endian cores.

   A message is a header, then a payload if it is a `put` or a reply. The host sends a request, and
   the model's side sends one reply with the same ticket. A damaged message is ignored, so the host
   sends its request again; a request whose ticket has been served is answered but not done twice.
   One call is `clear`, a `put` for each input, `call` or `measure`, and a `get` for each output. */
#ifndef ETCH_PROTOCOL_H
#define ETCH_PROTOCOL_H

#include <stddef.h>
#include <stdint.h>

typedef struct probe_header {
  uint8_t magic[3];
  uint8_t kind;
  uint32_t ticket; /* any number in a `hello`, and then one more in each request */
  uint32_t part;   /* what a `put` or a `get` is of */
  uint32_t offset; /* into that part */
  uint64_t bytes;  /* of the payload, or that a `get` asks for */
  uint32_t payload_check;
  uint32_t header_check; /* the CRC-32 of the bytes before it */
} probe_header;

static const uint8_t probe_magic[3] = {0xE7, 0xC4, 0x01};

enum probe_kind {
  probe_hello,   /* resets the state. The reply says which model this is; `part` is its weights' CRC
                  */
  probe_clear,   /* fills the arena with garbage, which shows up a read of what was not written */
  probe_put,     /* writes to a part */
  probe_get,     /* reads from one */
  probe_call,    /* the reply's `part` is the status, and its payload names the place at fault */
  probe_measure, /* the same, and then fills in the costs */
  probe_done,    /* the reply to any of those */
  probe_refused  /* the reply to a request that is out of turn, as each is after a reset */
};

/* The parts before the tensors are arrays of 64-bit integers. */
enum probe_part {
  probe_arguments_part, /* the steps that a stream's last calls lack, then the given sizes */
  probe_extents_part,   /* of the outputs whose shapes vary */
  probe_costs_part,
  probe_first_tensor_part /* the inputs, then the outputs */
};

/* The stack is a count of bytes. If that is as many as were watched, the call may have used more.
 */
enum probe_cost { probe_call_cost, probe_stack_cost, probe_stack_watched, probe_first_step_cost };

/* The tracer in QEMU charges what ran since the last mark to the next one. */
enum probe_mark { probe_unmeasured_mark, probe_whole_call_mark, probe_first_step_mark };

/* The CRC-32 of zlib. `crc` is that of the bytes before these, or 0. */
static inline uint32_t probe_crc(uint32_t crc, const void* data, size_t bytes) {
  static const uint32_t of_nibble[16] = {0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC,
                                         0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
                                         0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
                                         0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C};
  const uint8_t* next = (const uint8_t*)data;
  for (crc = ~crc; bytes > 0; --bytes) {
    crc ^= *next++;
    crc = (crc >> 4) ^ of_nibble[crc & 15];
    crc = (crc >> 4) ^ of_nibble[crc & 15];
  }
  return ~crc;
}

/* What probe_crc gives for any bytes that are followed by their own CRC. */
#define PROBE_CRC_RESIDUE 0x2144DF1CUL

#endif
