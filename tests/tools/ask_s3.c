/* Gives tests/python/test_s3.py the S3 client. It reads one request a line, so that a test can act in between:
 *
 *     {"verb": "put", "url": "s3://b/k", "file": "f", "patience_s": 1, "part_bytes": 5242880, "cancel_if": "g"}
 *
 * and answers each with a line that has "code", "message" and "result". With "failing_allocation": N, the Nth fails. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "net/s3/s3.h"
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

static qd_status carry_out(qd_s3 **s3, json_t *request, json_t *result, qd_error *err)
{
    if (!*s3)
        QD_TRY(qd_s3_create(s3, err));
    const char *verb = text_of(request, "verb");
    if (strcmp(verb, "create") == 0)
        return QD_OK;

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
