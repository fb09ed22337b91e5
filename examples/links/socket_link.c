/* A link in C, on Unix datagram sockets. It has only what every link needs.
 *
 *     rendez conform --header > rendez_link.h
 *     cc -shared -fPIC socket_link.c -o socket_link.so
 *     rendez conform socket_link.so
 */
#define _GNU_SOURCE
#include "rendez_link.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define PAYLOAD_BYTES_MAX 16384
/* At most so many packets wait outside the socket. Once that is full too, senders are refused. */
#define WAITING_MAX 64

struct packet {
  struct packet *next;
  size_t len;
  /* A datagram is the rest. */
  uint32_t from;
  struct rendez_header header;
  char payload[PAYLOAD_BYTES_MAX];
};
#define PREFIX_BYTES (offsetof(struct packet, payload) - offsetof(struct packet, from))

struct link {
  const struct rendez_job *job;
  int socket;
  struct packet *waiting; /* Oldest first. */
  struct packet *current; /* The last one that was polled. */
  int to[];               /* A socket for each peer, or -1, so that a full peer blocks no other. */
};

static int failed(const struct rendez_job *job, uint32_t peer) { return job->fail(job, peer, strerror(errno)); }

static int new_socket(void) { return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

static void link_close(void *state) {
  struct link *link = state;
  for (struct packet *next; link->waiting; link->waiting = next) {
    next = link->waiting->next;
    free(link->waiting);
  }
  free(link->current);
  close(link->socket);
  for (uint32_t peer = 0; peer < link->job->ranks; peer++)
    if (link->to[peer] >= 0) close(link->to[peer]);
  free(link);
}

static void *link_open(const struct rendez_job *job, struct rendez_limits *limits) {
  struct link *link = malloc(sizeof *link + job->ranks * sizeof(int));
  if (!link) return failed(job, RENDEZ_NONE), NULL;
  *link = (struct link){.job = job, .socket = new_socket()};
  for (uint32_t peer = 0; peer < job->ranks; peer++) link->to[peer] = -1;
  /* Given only a family, Linux chooses a name. */
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  socklen_t len = sizeof address;
  if (link->socket < 0 || bind(link->socket, (void *)&address, sizeof address.sun_family) ||
      getsockname(link->socket, (void *)&address, &len)) {
    failed(job, RENDEZ_NONE);
  } else if (job->publish(job, &address, len) == 0) {
    limits->send_bytes_max = PAYLOAD_BYTES_MAX;
    return link;
  }
  link_close(link);
  return NULL;
}

static int link_send(void *state, uint32_t peer, uint32_t lane, const struct rendez_header *header,
                     const void *payload, size_t len, const uint64_t *token) {
  (void)lane, (void)token;
  struct link *link = state;
  if (link->to[peer] < 0) {
    struct sockaddr_un address;
    int address_len = link->job->lookup(link->job, peer, &address, sizeof address);
    if (address_len < 0) return RENDEZ_FAILED;
    if ((link->to[peer] = new_socket()) < 0 || connect(link->to[peer], (void *)&address, address_len))
      return failed(link->job, peer);
  }
  struct packet packet;
  memset(&packet.from, 0, PREFIX_BYTES);
  packet.from = link->job->rank;
  packet.header = *header;
  memcpy(packet.payload, payload, len);
  if (send(link->to[peer], &packet.from, PREFIX_BYTES + len, 0) >= 0) return RENDEZ_DONE;
  return errno == EAGAIN ? RENDEZ_REFUSED : failed(link->job, peer);
}

/* Whether a packet is its sender's oldest. */
static int is_next(const struct link *link, const struct packet *packet) {
  const struct packet *first = link->waiting;
  while (first->from != packet->from) first = first->next;
  return first == packet;
}

/* Moves datagrams from the socket to the end of the list. That makes room for every sender, not only the quickest. */
static int take_datagrams(struct link *link) {
  struct packet **place = &link->waiting;
  for (int count = 0; count < WAITING_MAX; count++, place = &(*place)->next) {
    if (*place) continue;
    struct packet *packet = malloc(sizeof *packet);
    ssize_t len = packet ? recv(link->socket, &packet->from, PREFIX_BYTES + PAYLOAD_BYTES_MAX, 0) : -1;
    if (len < (ssize_t)PREFIX_BYTES) {
      int result = len < 0 && errno != EAGAIN ? failed(link->job, RENDEZ_NONE) : 0;
      free(packet);
      return result;
    }
    packet->next = NULL;
    packet->len = len - PREFIX_BYTES;
    *place = packet;
  }
  return 0;
}

static int link_poll(void *state, const struct rendez_wanted *wanted, struct rendez_arrival *arrival) {
  struct link *link = state;
  if (take_datagrams(link) < 0) return RENDEZ_FAILED;
  for (struct packet **place = &link->waiting; *place; place = &(*place)->next) {
    struct packet *packet = *place;
    if (is_next(link, packet) && wanted->accepts(wanted, packet->from, packet->len)) {
      *place = packet->next;
      free(link->current);
      link->current = packet;
      arrival->peer = packet->from;
      arrival->len = packet->len;
      arrival->header = packet->header;
      return RENDEZ_PACKET;
    }
  }
  return RENDEZ_NOTHING;
}

static void link_read(void *state, void *into, size_t len) {
  struct link *link = state;
  memcpy(into, link->current->payload, len);
}

const struct rendez_link rendez_link = {
    .version = RENDEZ_LINK_VERSION,
    .open = link_open,
    .close = link_close,
    .send = link_send,
    .poll = link_poll,
    .read = link_read,
};
