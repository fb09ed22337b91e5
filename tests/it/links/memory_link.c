/* A link between the threads of one process that fills in the whole table. $FAULT names a rule for it to break. */
#include "rendez_link.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct item {
  struct item *next;
  int kind;
  struct rendez_arrival arrival;
  void *landed;
  char payload[];
};

struct link {
  const struct rendez_job *job;
  struct item *first, **end, *current;
  struct rendez_offer offers[256];
  int offer_count, unmatched, sends, is_closing;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *fault = "";
static int has(const char *name) { return !strcmp(fault, name); }

__attribute__((constructor)) static void load(void) {
  if (getenv("FAULT")) fault = getenv("FAULT");
  if (has("loading")) abort();
}

static void *link_open(const struct rendez_job *job, struct rendez_limits *limits) {
  if (has("open")) return job->fail(job, RENDEZ_NONE, "no <card> & no driver"), NULL;
  struct link *link = calloc(1, sizeof *link);
  link->job = job;
  link->end = &link->first;
  *limits = (struct rendez_limits){.send_bytes_max = 20000, .rdma_bytes_max = 100000, .in_place = 1, .pins = 1};
  job->publish(job, &link, sizeof link);
  return link;
}

/* A peer may still hold the link's address, so it is never freed. */
static void link_close(void *state) { (void)state; }

static struct item *append(struct link *link, int kind, size_t len) {
  struct item *item = calloc(1, sizeof *item + len);
  item->kind = kind;
  item->arrival.offer = RENDEZ_NONE;
  *link->end = item;
  link->end = &item->next;
  return item;
}

static int later(struct link *link, uint32_t peer, uint64_t token) {
  pthread_mutex_lock(&lock);
  struct item *item = append(link, RENDEZ_FINISHED, 0);
  item->arrival.peer = peer;
  item->arrival.token = token + has("token");
  pthread_mutex_unlock(&lock);
  return RENDEZ_LATER;
}

static void remove_offer(struct link *link, int at) {
  memmove(link->offers + at, link->offers + at + 1, (--link->offer_count - at) * sizeof *link->offers);
}

/* Gives a packet the oldest offer that fits it, and says whether there was one. */
static int match(struct link *link, struct item *item) {
  struct rendez_arrival *packet = &item->arrival;
  for (int turn = 0; turn < link->offer_count; turn++) {
    int at = has("newest") ? link->offer_count - 1 - turn : turn;
    struct rendez_offer offer = link->offers[at];
    if ((offer.from != RENDEZ_NONE && offer.from != packet->peer) || (offer.label ^ packet->header.words[1]) & ~offer.ignore)
      continue;
    if (offer.room) {
      item->landed = offer.buffer;
      memcpy(offer.buffer, item->payload, packet->len <= offer.room ? packet->len : offer.room + has("overruns"));
    }
    packet->offer = offer.id;
    remove_offer(link, at);
    return 1;
  }
  return 0;
}

static int link_send(void *state, uint32_t peer, uint32_t lane, const struct rendez_header *header,
                     const void *payload, size_t len, const uint64_t *token) {
  (void)lane;
  struct link *link = state, *to;
  if (link->job->lookup(link->job, peer, &to, sizeof to) < 0 || has("silent")) return RENDEZ_FAILED;
  if (has("result")) return 7;
  if (has("crashes") && len == 4096) *(volatile int *)(uintptr_t)(len - 4096) = 0;
  if (has("exits")) exit(0);
  while (has("hangs")) pause();
  if (has("drops") && ++link->sends == 50) return RENDEZ_DONE;
  pthread_mutex_lock(&lock);
  struct item *item = append(to, RENDEZ_PACKET, len);
  item->arrival.peer = link->job->rank;
  item->arrival.len = len;
  item->arrival.header = *header;
  item->arrival.header.len *= !has("header");
  memcpy(item->payload, payload, len);
  if (has("corrupts") && len == 1025) item->payload[1024] ^= 1;
  if (header->words[0] & RENDEZ_LABELLED) to->unmatched += (to->unmatched && !has("overtakes")) || !match(to, item);
  pthread_mutex_unlock(&lock);
  return token ? later(link, peer, *token) : RENDEZ_DONE;
}

static int link_poll(void *state, const struct rendez_wanted *wanted, struct rendez_arrival *arrival) {
  struct link *link = state;
  free(link->current);
  link->current = NULL;
  uint64_t declined = 0;
  int is_label_declined = 0;
  pthread_mutex_lock(&lock);
  for (struct item **place = &link->first, *item; (item = *place); place = &item->next) {
    int is_labelled = item->arrival.header.words[0] & RENDEZ_LABELLED;
    if (item->kind == RENDEZ_PACKET && !has("insists") &&
        (declined >> item->arrival.peer & 1 || (is_labelled && is_label_declined) ||
         !wanted->accepts(wanted, item->arrival.peer, item->arrival.len))) {
      declined |= 1ull << item->arrival.peer;
      is_label_declined |= is_labelled;
      continue;
    }
    if (!(*place = item->next)) link->end = place;
    if (is_labelled && item->arrival.offer == RENDEZ_NONE) {
      link->unmatched--;
      if (!has("matches-once")) match(link, item);
    }
    link->current = item;
    *arrival = item->arrival;
    break;
  }
  pthread_mutex_unlock(&lock);
  return link->current ? link->current->kind : RENDEZ_NOTHING;
}

static void link_read(void *state, void *into, size_t len) {
  struct link *link = state;
  if (into != link->current->landed) memcpy(into, link->current->payload, len);
}

static int link_register(void *state, void *memory, size_t len, int is_writable, uint64_t *key) {
  (void)state, (void)memory, (void)len;
  *key = 10 + is_writable;
  return 1;
}

static void link_deregister(void *state, uint64_t key) {
  (void)state;
  if (key != 10 && key != 11) abort();
}

static int link_get(void *state, const struct rendez_transfer *it) {
  if (it->local_key != 11) abort();
  memcpy(it->local, (void *)(uintptr_t)it->remote, it->len - has("short"));
  return later(state, it->peer, it->token);
}

static int link_put(void *state, const struct rendez_transfer *it) {
  (void)state;
  if (it->remote_key != 11) abort();
  memcpy((void *)(uintptr_t)it->remote, it->local, it->len);
  return RENDEZ_DONE;
}

static void link_offer(void *state, const struct rendez_offer *offer) {
  struct link *link = state;
  pthread_mutex_lock(&lock);
  link->offers[link->offer_count++] = *offer;
  pthread_mutex_unlock(&lock);
}

static int link_withdraw(void *state, uint32_t id) {
  struct link *link = state;
  pthread_mutex_lock(&lock);
  int at = 0;
  while (at < link->offer_count && link->offers[at].id != id) at++;
  int is_open = at < link->offer_count;
  if (is_open) remove_offer(link, at);
  pthread_mutex_unlock(&lock);
  return is_open;
}

static int link_sleep(void *state, uint64_t at_most_ns) {
  (void)state;
  usleep(has("oversleeps") ? at_most_ns / 1000 : 20);
  return 0;
}

static int link_flushed(void *state) { return !((struct link *)state)->is_closing; }
static void link_closing(void *state) { ((struct link *)state)->is_closing = 1; }

#ifndef VERSION
#define VERSION RENDEZ_LINK_VERSION
#endif
#ifndef WITHDRAW
#define WITHDRAW link_withdraw
#endif

const struct rendez_link rendez_link = {
    VERSION,  link_open, link_close, link_send, link_poll,  link_read,    link_register, link_deregister,
    link_get, link_put,  link_offer, WITHDRAW,  link_sleep, link_flushed, link_closing,
};
