/* /names */
#include "api/http/listing.h"
#include "api/http/reply.h"
#include "api/resources/handlers.h"
#include "base/json.h"
#include "store/description.h"

static json_t *describe(const qd_name_record *current)
{
    return json_pack("{s:s, s:s, s:I}", "name", current->name, "model", current->model.text, "version",
                     (json_int_t)current->version);
}

static void add_to_listing(void *listing, const qd_name_record *current)
{
    qd_listing_add(listing, current->sequence, describe(current));
}

qd_status qd_names_list(qd_request *request, qd_error *err)
{
    qd_records *records = request->service->store->records;
    qd_listing listing;
    QD_TRY(qd_listing_init(&listing, request, err));
    qd_status status = records->names->list(records, listing.page, add_to_listing, &listing, err);
    return qd_listing_reply(&listing, status, request, err);
}

typedef struct history {
    json_t *versions;
    qd_name_record current;
    bool failed;
} history;

static void add_version(void *context, const qd_name_record *version)
{
    history *so_far = context;
    json_t *item = json_pack("{s:I, s:s, s:o}", "version", (json_int_t)version->version, "model", version->model.text,
                             "created_at", qd_json_timestamp(version->created_at));
    so_far->failed |= json_array_append_new(so_far->versions, item) != 0;
    so_far->current = *version;
}

qd_status qd_names_get(qd_request *request, qd_error *err)
{
    qd_records *records = request->service->store->records;
    history name = {.versions = json_array()};
    qd_status status = records->names->history(records, request->parameters[0], add_version, &name, err);
    if (status != QD_OK || name.failed) {
        json_decref(name.versions);
        return status != QD_OK ? status : qd_fail_memory(err);
    }
    json_t *description = qd_json_with_member(describe(&name.current), "versions", name.versions);
    return qd_reply_json(request, MHD_HTTP_OK, description, err);
}

static qd_status point_name(qd_store *store, const char *name, const json_t *model, qd_error *err)
{
    if (!json_is_string(model))
        return qd_fail(err, QD_INVALID_REQUEST, "the body needs 'model': the id of a stored model, or another name");
    qd_file_record file;
    QD_TRY(qd_store_resolve(store, QD_MODEL_FILE, json_string_value(model), &file, err));
    qd_name_record current;
    return store->records->names->set(store->records, name, file.id.text, &current, err);
}

qd_status qd_names_put(qd_request *request, qd_error *err)
{
    const char *name = request->parameters[0];
    QD_TRY(qd_name_check(name, QD_INVALID_REQUEST, err));
    json_t *body;
    QD_TRY(qd_request_json(request, "model", &body, err));
    qd_status status = point_name(request->service->store, name, json_object_get(body, "model"), err);
    json_decref(body);
    return status == QD_OK ? qd_names_get(request, err) : status;
}

qd_status qd_names_delete(qd_request *request, qd_error *err)
{
    qd_records *records = request->service->store->records;
    QD_TRY(records->names->remove(records, request->parameters[0], err));
    return qd_reply_no_content(request, err);
}
