/* A client of S3, and of servers that speak its protocol. The AWS_* variables of docs/s3.md say where the server is and
 * who asks. Safe from any thread. Every message starts with the s3:// URL that it is about, and none holds a secret.
 *
 *     QD_NOT_FOUND     The bucket has no such object.
 *     QD_UNAVAILABLE   Later may do: the server was down or busy for as long as patience lasted. Or it was cancelled.
 *     QD_URI_FAILED    The server refuses: no such bucket, access denied, the wrong region, a clock that is off. */
#ifndef QD_NET_S3_S3_H
#define QD_NET_S3_S3_H

#include "net/http.h"

enum {
    QD_S3_MOST_BUCKET_BYTES = 255,
    QD_S3_MOST_KEY_BYTES = 1024,
};

/* An object; or, to qd_s3_list, how the keys of some objects start. */
typedef struct qd_s3_path {
    char bucket[QD_S3_MOST_BUCKET_BYTES + 1];
    char key[QD_S3_MOST_KEY_BYTES + 1];
} qd_s3_path;

/* Reads s3://BUCKET or s3://BUCKET/KEY, or fails with QD_INVALID_REQUEST. As in AWS's own tools, the key is taken as it
 * is written: neither %, ? nor .. means anything. */
qd_status qd_s3_path_parse(const char *url, qd_s3_path *path, qd_error *err);

typedef struct qd_s3 qd_s3;

/* Reads the environment, and sends nothing. QD_INVALID_CONFIG if a variable is wrong, or none gives credentials. */
qd_status qd_s3_create(qd_s3 **s3, qd_error *err);
void qd_s3_destroy(qd_s3 *s3);

/* How one operation goes about its work. Zeroed, it tries each request once. */
typedef struct qd_s3_terms {
    double patience_s;   /* As in net/retry.h. AWS_MAX_ATTEMPTS may end the tries sooner. */
    double stall_s;      /* How long connecting or a silence may last; 0 for the defaults in net/http.h. */
    uint64_t part_bytes; /* What is larger is put in parts. 0 for 64 MiB; servers refuse less than 5 MiB. */
    /* May be NULL. Asked at least once a second. */
    bool (*is_cancelled)(void *context);
    void *context;
} qd_s3_terms;

/* Gives the object's size. */
qd_status qd_s3_head(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, uint64_t *bytes, qd_error *err);

/* The sink gets each byte once and in order, since a download that breaks off goes on where it was. If the sink fails,
 * so does this, with its status. */
qd_status qd_s3_get(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, qd_http_sink *sink, void *context,
                    qd_error *err);

/* Creates or empties `file`, and leaves it to the caller even on failure. */
qd_status qd_s3_get_file(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, const char *file, qd_error *err);

/* The object appears whole or not at all, in place of any that was there. The body's hash is signed with it. */
qd_status qd_s3_put(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, qd_http_body body, qd_error *err);
qd_status qd_s3_put_file(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, const char *file, qd_error *err);

/* Succeeds if the object is not there. */
qd_status qd_s3_delete(qd_s3 *s3, const qd_s3_path *path, qd_s3_terms terms, qd_error *err);

typedef qd_status qd_s3_visitor(void *context, const char *key, uint64_t bytes, qd_error *err);

/* Visits the objects whose keys start with the path's, until the visitor fails. Its error is passed on as it is. */
qd_status qd_s3_list(qd_s3 *s3, const qd_s3_path *prefix, qd_s3_terms terms, qd_s3_visitor *visit, void *context,
                     qd_error *err);

#endif
