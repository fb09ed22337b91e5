/* A link in C, for Rendez's conformance kit. `rendez conform --header` prints this file.
 *
 * A link carries packets between the ranks of a job. It never blocks, and knows nothing of MPI. Define the table
 * `rendez_link` in a shared library, and run the kit on it:
 *
 *     cc -shared -fPIC my_link.c -o my_link.so && rendez conform my_link.so
 *
 * The kit opens every rank of a job in one process, and may have several jobs open. Calls on one link never overlap,
 * but they may come from different threads, and calls on different links may overlap. */
#ifndef RENDEZ_LINK_H
#define RENDEZ_LINK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RENDEZ_LINK_VERSION 1
#define RENDEZ_WORDS_MAX 6
/* Stands for no rank and no offer; in an offer's `from`, for any rank. */
#define RENDEZ_NONE UINT32_MAX
/* Set in word 0 of a header if word 1 is a label. */
#define RENDEZ_LABELLED 0x80

/* What `send`, `get` and `put` return. */
enum {
  RENDEZ_DONE = 0,    /* The caller may reuse its memory. The bytes of a get or a put are in place. */
  RENDEZ_LATER = 1,   /* The link keeps the memory until `poll` reports the token as finished. */
  RENDEZ_REFUSED = 2, /* Nothing happened. The same order may be accepted after a poll. */
  RENDEZ_FAILED = -1  /* The link cannot go on. `poll` and `sleep` may return this too. Call `fail` first. */
};

/* What `poll` returns. */
enum { RENDEZ_NOTHING = 0, RENDEZ_PACKET = 1, RENDEZ_FINISHED = 2 };

/* One rank's place in a job. It lasts until `close` returns. */
struct rendez_job {
  uint32_t rank, ranks;
  /* Records this rank's address, of up to 200 bytes. Call it in `open`. Returns 0, or RENDEZ_FAILED. */
  int (*publish)(const struct rendez_job *job, const void *address, size_t len);
  /* Copies a rank's address, and returns its length; or RENDEZ_FAILED if it has none, or `room` is too little. Do not
   * call it in `open`: the other ranks may not have opened yet. */
  int (*lookup)(const struct rendez_job *job, uint32_t rank, void *address, size_t room);
  /* Says why the link is about to fail, and which peer is concerned, or RENDEZ_NONE. Returns RENDEZ_FAILED. */
  int (*fail)(const struct rendez_job *job, uint32_t peer, const char *cause);
};

/* What `open` fills in. It starts as zeros, and must be alike on all ranks. */
struct rendez_limits {
  uint64_t send_bytes_max; /* The longest payload of a packet. */
  uint64_t rdma_bytes_max; /* The longest get or put. */
  uint32_t in_place;       /* Whether `send` makes use of a token. */
  uint32_t pins;           /* Whether registering is costly, so that registrations are worth caching. */
};

/* The caller's part of a packet. The link carries `len` and that many words, from 1 up, unchanged. */
struct rendez_header {
  uint64_t words[RENDEZ_WORDS_MAX];
  uint32_t len;
};

/* What `poll` fills in. It starts as zeros, but for `offer`, which starts as RENDEZ_NONE. */
struct rendez_arrival {
  uint32_t peer;               /* A packet's sender, or the peer of the order that has finished. */
  uint32_t offer;              /* The `id` of the offer that a packet took. */
  uint64_t len;                /* The length of a packet's payload. */
  uint64_t token;              /* The token of the order that has finished. */
  struct rendez_header header; /* A packet's header. */
};

/* Says whether the caller wants a packet now. Call it as `wanted->accepts(wanted, from, len)`. */
struct rendez_wanted {
  int (*accepts)(const struct rendez_wanted *wanted, uint32_t from, uint64_t len);
};

/* A get or a put: `len` bytes move between `local`, which is registered here under `local_key`, and the address
 * `remote`, which the peer has registered under `remote_key`. */
struct rendez_transfer {
  uint32_t peer, lane;
  void *local;
  uint64_t local_key, remote, remote_key, len, token;
};

/* A receive, for a link that does its own matching. A labelled packet fits it if it comes from `from`, and its label
 * is `label` in every bit that is not in `ignore`. */
struct rendez_offer {
  uint32_t id, from;
  uint64_t label, ignore;
  /* The link may put the payload here, or as much as fits. `room` is 0 if there is no buffer. The buffer lasts until
   * the offer is withdrawn, or until the poll after the one that returns its packet. */
  void *buffer;
  uint64_t room;
};

/* A structure that a function is given lasts only for that call, but for the job. */
struct rendez_link {
  uint32_t version; /* RENDEZ_LINK_VERSION */

  /* Makes one rank's end, which the other functions are given. Returns NULL if it cannot; call `fail` first. */
  void *(*open)(const struct rendez_job *job, struct rendez_limits *limits);
  /* Releases everything, even in the middle of a transfer. */
  void (*close)(void *link);
  /* Sends a packet. Those to one peer on one lane, from 0 to 255, arrive once each and in order; a link may treat all
   * lanes as one. It may return RENDEZ_LATER only if `token` is not NULL. */
  int (*send)(void *link, uint32_t peer, uint32_t lane, const struct rendez_header *header, const void *payload,
              size_t len, const uint64_t *token);
  /* Moves queued work along, and returns the next arrival, serving peers fairly. A packet that is not wanted stays
   * queued, and holds up only its own sender. */
  int (*poll)(void *link, const struct rendez_wanted *wanted, struct rendez_arrival *arrival);
  /* Copies the first `len` bytes of the last packet's payload. It may be called any number of times until the next
   * poll. If the packet took an offer that has a buffer, `len` is at most its room, and `into` may be that buffer. */
  void (*read)(void *link, void *into, size_t len);

  /* The rest may be NULL. */

  /* Lets gets and puts use some memory, here and from peers. Returns 1 and a key, or 0 to have it copied instead. */
  int (*register_memory)(void *link, void *memory, size_t len, int is_writable, uint64_t *key);
  void (*deregister_memory)(void *link, uint64_t key);
  /* Reads a peer's memory. It needs the two functions above, as `put` does. */
  int (*get)(void *link, const struct rendez_transfer *transfer);
  /* Writes a peer's memory. Once it is over, a packet on the same lane arrives after the bytes do. */
  int (*put)(void *link, const struct rendez_transfer *transfer);

  /* Adds an offer. A labelled packet takes the oldest offer that fits it, but never one that an earlier packet fits
   * which took none and has not been polled. A packet that took an offer is polled before every later packet that fits
   * that offer, whoever sent it. A packet that took none is matched again as it is polled, or else no later packet takes
   * the oldest offer that fits it before `withdraw` is called for that. It needs `withdraw`. */
  void (*offer)(void *link, const struct rendez_offer *offer);
  /* Takes an offer back. Returns 1, or 0 if a packet has already taken it. */
  int (*withdraw)(void *link, uint32_t id);

  /* Gives up the processor until a poll may find something, a refused order may be accepted, or the time is up. It may
   * return early. Returns 0. */
  int (*sleep)(void *link, uint64_t at_most_ns);
  /* Whether everything that was accepted has left, so that it needs no more polls to deliver it. NULL means always. */
  int (*flushed)(void *link);
  /* Every rank has finished, so a peer's going away is no longer an error. */
  void (*closing)(void *link);
};

/* The one symbol that the library exports. */
extern const struct rendez_link rendez_link __attribute__((visibility("default")));

#ifdef __cplusplus
}
#endif
#endif
