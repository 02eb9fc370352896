/* A job's config, through to a whole job on a tiny model; and the other small texts, which each get every input. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "api/http/multipart.h"
#include "api/http/request.h"
#include "api/http/tokens.h"
#include "base/json_settings.h"
#include "base/name.h"
#include "base/numbers.h"
#include "base/units.h"
#include "engine/timing.h"
#include "quant/config/config.h"
#include "quant/job.h"
#include "tests/fuzz/fuzz.h"

const size_t fuzz_memory_bytes = 64 << 20;

/* Configs */

/* Timing the result would take most of a tiny job's time, so it is cut to the fewest runs. */
/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's --wrap chooses the names. */
__typeof__(qd_session_time) __real_qd_session_time, __wrap_qd_session_time;

qd_status __wrap_qd_session_time(qd_session *session, const qd_tensor *inputs, double seconds, qd_timing *timing,
                                 qd_error *err)
{
    (void)seconds;
    return __real_qd_session_time(session, inputs, 0, timing, err);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static void run_job(json_t *config)
{
    static qd_threads *threads;
    qd_error err = {0};
    fuzz_require(threads || qd_threads_create(1, &threads, &err) == QD_OK, "there is a pool");
    char result_path[PATH_MAX];
    snprintf(result_path, sizeof result_path, FUZZ_FIXTURE("result-%d"), getpid());
    const qd_job_spec spec = {
        .model.path = FUZZ_FIXTURE("job.onnx"),
        .calibration.path = FUZZ_FIXTURE("job.npz"),
        .config = config,
        .output_path = result_path,
        .threads = threads,
        .device = "cpu",
    };
    json_t *report;
    if (fuzz_passed(qd_job_run(&spec, &report, &err), &err))
        json_decref(report);
    unlink(result_path);
}

static void try_config(const uint8_t *data, size_t bytes)
{
    qd_error err = {0};
    json_t *json;
    if (!fuzz_passed(qd_json_parse_settings((const char *)data, bytes, "it", QD_INVALID_CONFIG, &json, &err), &err))
        return;
    qd_config config;
    if (fuzz_passed(qd_config_init(&config, json, &err), &err)) {
        qd_config again;
        fuzz_require(qd_config_init(&again, config.filled, &err) == QD_OK, "a config with its defaults is valid");
        qd_config_deinit(&again);
        run_job(config.filled);
    }
    qd_config_deinit(&config);
    json_decref(json);
}

/* Forms */

static qd_status sum_content(void *sum, const char *data, size_t bytes, qd_error *err)
{
    (void)err;
    if (bytes > 0)
        *(uLong *)sum = crc32_z(*(uLong *)sum, (const Bytef *)data, bytes);
    return QD_OK;
}

static qd_status sum_name(void *sum, const char *name, qd_error *err)
{
    return sum_content(sum, name, strlen(name) + 1, err);
}

/* A checksum of what the listener heard; 0 if the form is refused. */
static uLong read_form(const char *content_type, const char *body, size_t bytes, size_t piece_bytes)
{
    uLong sum = 1;
    qd_error err = {0};
    qd_multipart *reader = NULL;
    qd_status status =
        qd_multipart_create(content_type, (qd_part_listener){sum_name, sum_content, &sum}, &reader, &err);
    for (size_t at = 0; status == QD_OK && at < bytes; at += piece_bytes)
        status = qd_multipart_feed(reader, body + at, QD_MIN(piece_bytes, bytes - at), &err);
    if (status == QD_OK)
        status = qd_multipart_finish(reader, &err);
    qd_multipart_destroy(reader);
    return fuzz_passed(status, &err) ? sum : 0;
}

static void try_form(const char *content_type, const char *body, size_t bytes)
{
    if (qd_is_multipart(content_type))
        fuzz_require(read_form(content_type, body, bytes, bytes) == read_form(content_type, body, bytes, 1 + bytes % 7),
                     "a form reads the same in any pieces");
}

/* The rest */

static void try_tokens(const char *authorization, const uint8_t *file, size_t bytes)
{
    qd_error err = {0};
    qd_tokens *tokens;
    if (!fuzz_passed(qd_tokens_load(fuzz_file(file, bytes), &tokens, &err), &err))
        return;
    fuzz_passed(qd_tokens_check(tokens, authorization, &err), &err);
    qd_tokens_destroy(tokens);
}

static void try_word(const char *word)
{
    qd_error err = {0};
    size_t bytes;
    double seconds;
    int64_t number;
    if (fuzz_passed(qd_parse_bytes(word, &bytes, &err), &err))
        fuzz_require(qd_format_bytes(bytes).text[0], "a size can be shown");
    if (fuzz_passed(qd_parse_duration(word, &seconds, &err), &err))
        fuzz_require(seconds >= 0 && qd_format_duration(seconds).text[0], "a duration can be shown");
    if (qd_parse_whole(word, &number))
        fuzz_require(number >= 0, "a whole number has no sign");
    if (fuzz_passed(qd_name_check(word, QD_INVALID_REQUEST, &err), &err))
        fuzz_require(!strchr(word, '/') && !qd_is_digest(word), "a name is no path and no id");
}

/* The first line stands for a header or an option, and the rest for a body or a file. */
void fuzz_target(const uint8_t *data, size_t bytes)
{
    try_config(data, bytes);

    const uint8_t *line_end = memchr(data, '\n', bytes);
    size_t line_bytes = line_end ? (size_t)(line_end - data) : bytes;
    char *line = strndup((const char *)data, line_bytes);
    fuzz_require(line != NULL, "there is memory for a line");
    try_word(line);
    if (line_end) {
        try_form(line, (const char *)line_end + 1, bytes - line_bytes - 1);
        try_tokens(line, line_end + 1, bytes - line_bytes - 1);
    }
    free(line);
}
