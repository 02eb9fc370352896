/* Gives tests/python/test_s3.py the S3 client and the blob store. It reads one request a line, so that a test can act
 * in between:
 *
 *     {"verb": "put", "url": "s3://b/k", "file": "f", "patience_s": 1, "part_bytes": 5242880, "cancel_if": "g"}
 *
 * and answers each with a line that has "code", "message" and "result". With "failing_allocation": N, the Nth fails. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/numbers.h"
#include "net/s3/client.h"
#include "store/blobs.h"
#include "tests/tools/faults.h"

static const char *text_of(const json_t *request, const char *key)
{
    return json_string_value(json_object_get(request, key));
}

static double number_of(const json_t *request, const char *key)
{
    return json_number_value(json_object_get(request, key));
}

static bool is_cancelled(void *request)
{
    const char *sign = text_of(request, "cancel_if");
    return sign && access(sign, F_OK) == 0;
}

static qd_status note_object(void *result, const char *key, uint64_t bytes, qd_error *err)
{
    json_t *pair = json_pack("[o, I]", qd_json_text(key), (json_int_t)bytes);
    return json_array_append_new(result, pair) == 0 ? QD_OK : qd_fail_memory(err);
}

typedef struct fetcher {
    pthread_t thread;
    qd_blobs *blobs;
    qd_error err;
} fetcher;

static void *fetch_blob(void *context)
{
    fetcher *self = context;
    qd_blob blob = {QD_MODEL_FILE};
    memset(blob.id.text, 'a', sizeof blob.id.text - 1);
    qd_fetched file;
    self->blobs->fetch(self->blobs, &blob, &file, &self->err);
    qd_fetched_close(&file);
    return NULL;
}

/* Opens a store and pings it. Then eight threads want one blob, and each adds the code that it gets to the result. */
static qd_status use_store(const json_t *request, json_t *result, qd_error *err)
{
    qd_blobs *blobs;
    QD_TRY(qd_s3_blobs_open(text_of(request, "url"), text_of(request, "file"), 0, &blobs, err));
    qd_status status = blobs->ping(blobs, err);
    fetcher fetchers[8];
    size_t count = status == QD_OK ? QD_COUNT(fetchers) : 0;
    for (size_t i = 0; i < count; i++) {
        fetchers[i] = (fetcher){.blobs = blobs};
        if (pthread_create(&fetchers[i].thread, NULL, fetch_blob, &fetchers[i]) != 0)
            abort();
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(fetchers[i].thread, NULL);
        json_array_append_new(result, json_string(qd_status_code(fetchers[i].err.status)));
    }
    blobs->destroy(blobs);
    return status;
}

/* As if the time for renewal had come. The result is how long before the end of the credentials that was to be. */
static qd_status hasten_renewal(qd_s3_keyring *keyring, json_t *result)
{
    json_array_append_new(result, json_integer(keyring->current.expires_at - keyring->renew_at));
    keyring->renew_at = 0;
    return QD_OK;
}

static qd_status carry_out(qd_s3 **s3, json_t *request, json_t *result, qd_error *err)
{
    if (!*s3)
        QD_TRY(qd_s3_create(s3, err));
    const char *verb = text_of(request, "verb");
    if (strcmp(verb, "create") == 0)
        return QD_OK;
    if (strcmp(verb, "use_store") == 0)
        return use_store(request, result, err);
    if (strcmp(verb, "hasten_renewal") == 0)
        return hasten_renewal(&(*s3)->keyring, result);

    qd_s3_path path;
    QD_TRY(qd_s3_path_parse(text_of(request, "url"), &path, err));
    qd_s3_terms terms = {
        .patience_s = number_of(request, "patience_s"),
        .stall_s = number_of(request, "stall_s"),
        .part_bytes = (uint64_t)number_of(request, "part_bytes"),
        .is_cancelled = is_cancelled,
        .context = request,
    };
    if (strcmp(verb, "put") == 0)
        return qd_s3_put_file(*s3, &path, terms, text_of(request, "file"), err);
    if (strcmp(verb, "get") == 0)
        return qd_s3_get_file(*s3, &path, terms, text_of(request, "file"), err);
    if (strcmp(verb, "delete") == 0)
        return qd_s3_delete(*s3, &path, terms, err);
    if (strcmp(verb, "list") == 0)
        return qd_s3_list(*s3, &path, terms, note_object, result, err);
    uint64_t bytes;
    QD_TRY(qd_s3_head(*s3, &path, terms, &bytes, err));
    return note_object(result, path.key, bytes, err);
}

static void answer(qd_s3 **s3, json_t *request)
{
    qd_error err;
    json_t *result = json_array();
    size_t failing = (size_t)number_of(request, "failing_allocation");
    fail_allocations(failing, failing);
    bool is_done = carry_out(s3, request, result, &err) == QD_OK;
    size_t allocations = faults->calls;
    fail_allocations(0, 0);
    json_t *reply =
        json_pack("{s:s, s:o, s:o, s:I}", "code", is_done ? "ok" : qd_status_code(err.status), "message",
                  qd_json_text(is_done ? "" : err.message), "result", result, "allocations", (json_int_t)allocations);
    json_dumpf(reply, stdout, 0);
    json_decref(reply);
    puts("");
    fflush(stdout);
}

int main(void)
{
    qd_s3 *s3 = NULL;
    for (json_t *request; (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));) {
        answer(&s3, request);
        json_decref(request);
    }
    qd_s3_destroy(s3);
    return EXIT_SUCCESS;
}
