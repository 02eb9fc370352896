/* Which connections are served, and how long their clients may take. libmicrohttpd alone would drop one too many
 * without a word, and would wait for ever on a client that sends a byte now and then.
 *
 * A connection is served while it has one of a limited number of seats. Some more may stand by for a moment: long
 * enough to be told so, or to ask a probe. Whenever it is a client's turn, a clock runs, and a thread shuts down the
 * sockets of those that are overdue. Safe from any thread. */
#ifndef QD_API_HTTP_PEERS_H
#define QD_API_HTTP_PEERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    QD_MOST_SEATS = 1 << 16
};

typedef struct qd_peer_limits {
    size_t seats;
    double timeout_s; /* For a request's headers, and how far a body or a reply may fall behind the slowest pace. */
} qd_peer_limits;

typedef struct qd_peers qd_peers;
typedef struct qd_peer qd_peer;

/* Raises the process's limit on open files. Where that is still too low it makes do with fewer seats, and warns. */
qd_status qd_peers_create(qd_peer_limits limits, qd_peers **peers, qd_error *err);

/* Only once all are closed. Accepts NULL. */
void qd_peers_destroy(qd_peers *peers);

/* How many may be open, with those that stand by. */
size_t qd_peers_capacity(const qd_peers *peers);

/* How long the library should bear with a connection on which nothing moves. That is what ends a reply that is never
 * read, since only the library knows how far one has come. */
unsigned qd_peers_idle_s(const qd_peers *peers);

/* Starts to await a request. The socket stays the caller's, and open until the close. NULL if memory is short. */
qd_peer *qd_peer_open(qd_peers *peers, int socket);

/* Accepts NULL. */
void qd_peer_close(qd_peer *peer);

/* For one that stands by, takes a seat that is free, or whose holder has been silent for a while. */
qd_status qd_peer_take_seat(qd_peer *peer, qd_error *err);
bool qd_peer_has_seat(const qd_peer *peer);

/* Whether it has been shut down from here. */
bool qd_peer_is_cut(const qd_peer *peer);

/* It is the service's turn, which may take any time. */
void qd_peer_stop_clock(qd_peer *peer);

/* With the clock stopped, on the connection's thread: fails if the body has come too slowly. */
qd_status qd_peer_check_pace(const qd_peer *peer, qd_error *err);

/* It is the client's turn: to send the next request's headers, more of a body after the `bytes` that just came, or to
 * read a reply of so many. */
void qd_peer_await_request(qd_peer *peer);
void qd_peer_await_body(qd_peer *peer, size_t bytes);
void qd_peer_await_reader(qd_peer *peer, uint64_t bytes);

#endif
