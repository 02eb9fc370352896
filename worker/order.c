#include "worker/order.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/json_text.h"
#include "base/log.h"
#include "worker/protocol.h"

static qd_status describe_inputs(qd_store *store, const qd_job_record *job, qd_fetched inputs[QD_INPUT_COUNT],
                                 json_t *order, qd_error *err)
{
    for (qd_job_input input = 0; input < QD_INPUT_COUNT; input++) {
        const qd_id *id = &job->inputs[input];
        if (!qd_id_is_set(id))
            continue;
        QD_TRY(qd_store_fetch(store, qd_job_input_kind(input), id, &inputs[input], err));
        const char *path = inputs[input].path.text;
        json_error_t problem = {0};
        json_t *file = json_pack_ex(&problem, 0, "{s:s, s:s}", "id", id->text, "path", path);
        if (!file && json_error_code(&problem) == json_error_invalid_utf8)
            return qd_fail(err, QD_IO_ERROR, "cannot hand %s to the job: the path is not UTF-8", path);
        if (json_object_set_new(order, qd_job_input_name(input), file) != 0)
            return qd_fail_memory(err);
    }
    return QD_OK;
}

static qd_status save_order(const json_t *order, const char *folder, qd_error *err)
{
    qd_local_path path;
    QD_TRY(qd_local_path_join(&path, folder, QD_ORDER_FILE, err));
    char *text = qd_json_dump(order, JSON_COMPACT);
    qd_status status = text ? qd_file_write(path.text, text, strlen(text), QD_NO_SYNC, err) : qd_fail_memory(err);
    free(text);
    return status;
}

/* The process writes the config into the report, which is passed around, and these keys may hold credentials. */
static json_t *without_destinations(const json_t *config)
{
    json_t *copy = json_deep_copy(config);
    json_object_del(copy, "output_uri");
    json_object_del(copy, "callback_url");
    return copy;
}

static json_t *describe_job(const qd_workplace *place, size_t slot, const qd_job_record *job)
{
    json_t *order = json_pack("{s:i, s:i, s:s?, s:i, s:o}", "parent", (int)getpid(), "threads", (int)place->job_threads,
                              "device", place->device, "slot", (int)slot, "config", without_destinations(job->config));
    order = qd_json_with_member(order, "memory", json_integer((json_int_t)place->limits.memory_bytes));
    order = qd_json_with_member(order, "loop_trips", json_integer((json_int_t)place->limits.loop_trips));
    qd_log_options log = qd_log_configuration();
    return qd_json_with_member(
        order, "log", json_pack("{s:s, s:i, s:i}", "job", job->id.text, "format", log.format, "level", log.level));
}

qd_status qd_order_write(qd_order *order, const qd_workplace *place, size_t slot, const qd_job_record *job,
                         qd_error *err)
{
    QD_TRY(qd_scratch_make_folder(&place->store->scratch, &order->folder, err));
    json_t *text = describe_job(place, slot, job);
    qd_status status = text ? describe_inputs(place->store, job, order->inputs, text, err) : qd_fail_memory(err);
    if (status == QD_OK)
        status = save_order(text, order->folder.text, err);
    json_decref(text);
    return status;
}

void qd_order_clear(qd_order *order)
{
    qd_local_path_remove(&order->folder);
    for (int input = 0; input < QD_INPUT_COUNT; input++)
        qd_fetched_close(&order->inputs[input]);
}
