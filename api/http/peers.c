#include "api/http/peers.h"

#include <math.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <uv.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/units.h"

enum {
    SLOWEST_BYTES_PER_S = 4096,
    STANDING_ROOM = 128,
    MOMENT_MS = 3000, /* How long one may stand by, or keep a seat in silence while another wants it. */
    SWEEP_MS = 250,
    LONGEST_IDLE_S = 1 << 20, /* The library counts in milliseconds. */

    FILES_PER_SEAT = 2, /* The socket, and an upload or a download. */
    OTHER_FILES = 128,  /* The store's, the jobs' and the models'. */
    FEWEST_SEATS = 16,
};

typedef enum turn {
    SERVICE,
    REQUEST,
    BODY,
    READER,
} turn;

struct qd_peer {
    qd_peers *all;
    TAILQ_ENTRY(qd_peer) link;
    int socket;
    atomic_bool has_seat;
    atomic_bool is_cut; /* Shut down, and soon to be closed. */

    turn turn;
    double since_ms;     /* When the turn began. */
    double allowance_ms; /* How long it may last. In the service's turn, what the client had left. */
};

struct qd_peers {
    qd_peer_limits limits;
    uv_thread_t watchdog;

    uv_mutex_t lock; /* Guards what follows, and every peer. */
    uv_cond_t wakeup;
    TAILQ_HEAD(, qd_peer) open;
    size_t open_count;
    size_t seated_count;
    bool is_closing;
};

/* The next functions need the lock. */

static void set_seat(qd_peer *peer, bool has_seat)
{
    peer->all->seated_count -= peer->has_seat;
    peer->all->seated_count += has_seat;
    peer->has_seat = has_seat;
}

/* Wakes the connection's thread, which then finds the socket at its end. */
static void cut(qd_peer *peer)
{
    peer->is_cut = true;
    set_seat(peer, false);
    shutdown(peer->socket, SHUT_RDWR);
}

static double waited_ms(const qd_peer *peer)
{
    return qd_clock_ms() - peer->since_ms;
}

static double timeout_ms(const qd_peer *peer)
{
    double timeout = peer->all->limits.timeout_s * 1000;
    return peer->has_seat ? timeout : fmin(timeout, MOMENT_MS);
}

static double earned_ms(uint64_t bytes)
{
    return (double)bytes * 1000 / SLOWEST_BYTES_PER_S;
}

static void begin_turn(qd_peer *peer, turn next, double allowance_ms)
{
    peer->turn = next;
    peer->since_ms = qd_clock_ms();
    peer->allowance_ms = allowance_ms;
}

/* The one that has gone the longest without a request, of the seated or of the others; or NULL. */
static qd_peer *find_most_silent(qd_peers *all, bool has_seat)
{
    qd_peer *found = NULL;
    for (qd_peer *each = TAILQ_FIRST(&all->open); each; each = TAILQ_NEXT(each, link))
        if (each->turn == REQUEST && each->has_seat == has_seat && !each->is_cut &&
            (!found || each->since_ms < found->since_ms))
            found = each;
    return found;
}

static bool make_room(qd_peers *all)
{
    if (all->seated_count < all->limits.seats)
        return true;
    qd_peer *silent = find_most_silent(all, true);
    if (!silent || waited_ms(silent) < MOMENT_MS)
        return false;
    cut(silent);
    return true;
}

/* Keeps a way in for probes, however many connect and say nothing. */
static void thin_out(qd_peers *all)
{
    qd_peer *silent = all->open_count > all->limits.seats + STANDING_ROOM * 3 / 4 ? find_most_silent(all, false) : NULL;
    if (silent)
        cut(silent);
}

/* A body gets a moment more, in which its next piece is met with an answer that says why. */
static bool is_overdue(const qd_peer *peer)
{
    double grace_ms = peer->turn == BODY ? MOMENT_MS : 0;
    return peer->turn != SERVICE && waited_ms(peer) > peer->allowance_ms + grace_ms;
}

static void watch(void *context)
{
    qd_peers *all = context;
    uv_mutex_lock(&all->lock);
    while (!all->is_closing) {
        for (qd_peer *each = TAILQ_FIRST(&all->open); each; each = TAILQ_NEXT(each, link))
            if (!each->is_cut && is_overdue(each))
                cut(each);
        if (all->open_count == 0)
            uv_cond_wait(&all->wakeup, &all->lock);
        else
            (void)uv_cond_timedwait(&all->wakeup, &all->lock, SWEEP_MS * UINT64_C(1000000));
    }
    uv_mutex_unlock(&all->lock);
}

/* All of them */

static size_t fit_open_files(size_t seats)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return seats;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    size_t spare = files.rlim_cur - QD_MIN(files.rlim_cur, OTHER_FILES + STANDING_ROOM);
    size_t possible = QD_MAX(spare / FILES_PER_SEAT, FEWEST_SEATS);
    if (possible >= seats)
        return seats;
    qd_log(QD_LOG_WARNING, "only %zu files may be open, which allows %zu connections, not %zu: raise `ulimit -Hn`",
           (size_t)files.rlim_cur, possible, seats);
    return possible;
}

static bool start_watchdog(qd_peers *all)
{
    if (uv_cond_init(&all->wakeup) != 0)
        return false;
    if (uv_thread_create(&all->watchdog, watch, all) == 0)
        return true;
    uv_cond_destroy(&all->wakeup);
    return false;
}

qd_status qd_peers_create(qd_peer_limits limits, qd_peers **peers, qd_error *err)
{
    qd_peers *all = QD_NEW(qd_peers);
    if (!all || uv_mutex_init(&all->lock) != 0) {
        qd_free(all);
        return qd_fail_memory(err);
    }
    all->limits = (qd_peer_limits){fit_open_files(limits.seats), limits.timeout_s};
    TAILQ_INIT(&all->open);
    if (!start_watchdog(all)) {
        uv_mutex_destroy(&all->lock);
        qd_free(all);
        return qd_fail(err, QD_OUT_OF_MEMORY, "cannot start a thread to watch the connections");
    }
    *peers = all;
    return QD_OK;
}

void qd_peers_destroy(qd_peers *peers)
{
    if (!peers)
        return;
    uv_mutex_lock(&peers->lock);
    peers->is_closing = true;
    uv_cond_signal(&peers->wakeup);
    uv_mutex_unlock(&peers->lock);
    uv_thread_join(&peers->watchdog);
    uv_cond_destroy(&peers->wakeup);
    uv_mutex_destroy(&peers->lock);
    qd_free(peers);
}

size_t qd_peers_capacity(const qd_peers *peers)
{
    return peers->limits.seats + STANDING_ROOM;
}

unsigned qd_peers_idle_s(const qd_peers *peers)
{
    return (unsigned)fmin(ceil(peers->limits.timeout_s + MOMENT_MS / 1e3), LONGEST_IDLE_S);
}

/* One of them */

qd_peer *qd_peer_open(qd_peers *peers, int socket)
{
    qd_peer *peer = QD_NEW(qd_peer);
    if (!peer)
        return NULL;
    peer->all = peers;
    peer->socket = socket;

    uv_mutex_lock(&peers->lock);
    thin_out(peers);
    set_seat(peer, peers->seated_count < peers->limits.seats);
    begin_turn(peer, REQUEST, timeout_ms(peer));
    TAILQ_INSERT_TAIL(&peers->open, peer, link);
    if (peers->open_count++ == 0)
        uv_cond_signal(&peers->wakeup);
    uv_mutex_unlock(&peers->lock);
    return peer;
}

void qd_peer_close(qd_peer *peer)
{
    if (!peer)
        return;
    qd_peers *all = peer->all;
    uv_mutex_lock(&all->lock);
    set_seat(peer, false);
    TAILQ_REMOVE(&all->open, peer, link);
    all->open_count--;
    uv_mutex_unlock(&all->lock);
    qd_free(peer);
}

qd_status qd_peer_take_seat(qd_peer *peer, qd_error *err)
{
    qd_peers *all = peer->all;
    uv_mutex_lock(&all->lock);
    if (!peer->has_seat && !peer->is_cut)
        set_seat(peer, make_room(all));
    uv_mutex_unlock(&all->lock);
    if (peer->has_seat)
        return QD_OK;
    return qd_fail(err, QD_UNAVAILABLE, "all %zu connections are in use (--max-connections): try again shortly",
                   all->limits.seats);
}

bool qd_peer_has_seat(const qd_peer *peer)
{
    return peer->has_seat;
}

bool qd_peer_is_cut(const qd_peer *peer)
{
    return peer->is_cut;
}

void qd_peer_stop_clock(qd_peer *peer)
{
    uv_mutex_lock(&peer->all->lock);
    /* Once the headers are in, the body starts with a full allowance. */
    double left_ms = peer->turn == BODY ? peer->allowance_ms - waited_ms(peer) : INFINITY;
    begin_turn(peer, SERVICE, left_ms);
    uv_mutex_unlock(&peer->all->lock);
}

qd_status qd_peer_check_pace(const qd_peer *peer, qd_error *err)
{
    if (peer->allowance_ms >= 0)
        return QD_OK;
    return qd_fail(err, QD_TIME_LIMIT,
                   "the body has fallen %s (--client-timeout) behind a pace of %s a second: send it faster",
                   qd_format_duration(peer->all->limits.timeout_s).text, qd_format_bytes(SLOWEST_BYTES_PER_S).text);
}

void qd_peer_await_request(qd_peer *peer)
{
    uv_mutex_lock(&peer->all->lock);
    begin_turn(peer, REQUEST, timeout_ms(peer));
    uv_mutex_unlock(&peer->all->lock);
}

/* A fast start earns no more than a full allowance, so it does not pay for a drip later. */
void qd_peer_await_body(qd_peer *peer, size_t bytes)
{
    uv_mutex_lock(&peer->all->lock);
    begin_turn(peer, BODY, fmin(peer->allowance_ms + earned_ms(bytes), timeout_ms(peer)));
    uv_mutex_unlock(&peer->all->lock);
}

void qd_peer_await_reader(qd_peer *peer, uint64_t bytes)
{
    uv_mutex_lock(&peer->all->lock);
    begin_turn(peer, READER, timeout_ms(peer) + earned_ms(bytes));
    uv_mutex_unlock(&peer->all->lock);
}
