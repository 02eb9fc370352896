/* The bindings that a session has used last, for shapes that come back. Zero one to start it. */
#ifndef QD_ENGINE_BINDING_CACHE_H
#define QD_ENGINE_BINDING_CACHE_H

#include "engine/binding.h"

enum {
    QD_MOST_BINDINGS = 16
};

typedef struct qd_binding_cache {
    qd_binding *bindings[QD_MOST_BINDINGS]; /* The one used last comes first, and empty places last. */
    size_t growing_runs; /* How many runs in a row have had inputs a step longer than the run before. */
} qd_binding_cache;

/* Puts a binding for these inputs first: one that it has, a new one, or an old one that is made to fit. Every call on a
 * cache must name the same program. A failure may cost one binding, and leaves the others. */
qd_status qd_binding_cache_fit(qd_binding_cache *cache, const qd_program *program, const qd_tensor *inputs,
                               qd_threads *threads, qd_error *err);

/* Destroys the bindings. The cache may be used again. */
void qd_binding_cache_clear(qd_binding_cache *cache);

#endif
