/* /models and /datasets, which differ only in how an upload is checked, and in that models have names. */
#include "api/http/listing.h"
#include "api/http/reply.h"
#include "api/resources/handlers.h"
#include "data/dataset.h"
#include "onnx/onnx.h"
#include "store/description.h"

static json_t *describe(const qd_file_record *file)
{
    return json_pack("{s:s, s:I, s:o}", "id", file->id.text, "bytes", (json_int_t)file->bytes, "created_at",
                     qd_json_timestamp(file->created_at));
}

static qd_status check_model(const char *path, qd_error *err)
{
    qd_graph *graph;
    QD_TRY(qd_onnx_read(&(qd_onnx_source){path, .is_only_checked = true}, &graph, NULL, err));
    qd_graph_destroy(graph);
    return QD_OK;
}

static qd_status check_upload(const qd_request *request, const qd_staged_file *file, qd_error *err)
{
    qd_allowance allowance;
    QD_TRY(qd_check_begin(&request->service->checker, &allowance, err));
    qd_status status = file->record.kind == QD_MODEL_FILE ? check_model(file->path.text, err)
                                                          : qd_dataset_check_file(file->path.text, err);
    status = qd_check_end(&allowance, status, err);
    if (status != QD_OK && qd_is_multipart(qd_request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE)))
        qd_error_prefix(err, "send the file as the raw body (curl --data-binary), not in a form");
    return status;
}

static qd_status give_name(qd_records *records, const char *name, const qd_id *model, json_t *description,
                           qd_error *err)
{
    qd_name_record current;
    QD_TRY(records->names->set(records, name, model->text, &current, err));
    json_t *naming = json_pack("{s:s, s:I}", "name", name, "version", (json_int_t)current.version);
    return json_object_update_new(description, naming) == 0 ? QD_OK : qd_fail_memory(err);
}

/* `name` may be NULL. */
static qd_status post_file(qd_request *request, const char *name, qd_error *err)
{
    qd_store *store = request->service->store;
    qd_staged_file *file = &request->body.file->file;
    QD_TRY(check_upload(request, file, err));
    bool created;
    QD_TRY(qd_store_add_file(store, file, &created, err));

    json_t *description = describe(&file->record);
    if (name && give_name(store->records, name, &file->record.id, description, err) != QD_OK) {
        json_decref(description);
        return qd_error_failure(err);
    }
    QD_TRY(qd_reply_json(request, created ? MHD_HTTP_CREATED : MHD_HTTP_OK, description, err));
    return qd_reply_header(request, MHD_HTTP_HEADER_LOCATION, err, "/%ss/%s", qd_file_kind_name(file->record.kind),
                           file->record.id.text);
}

static void add_to_listing(void *listing, const qd_file_record *file)
{
    qd_listing_add(listing, file->sequence, describe(file));
}

static qd_status list_files(qd_request *request, qd_file_kind kind, qd_error *err)
{
    qd_records *records = request->service->store->records;
    qd_listing listing;
    QD_TRY(qd_listing_init(&listing, request, err));
    qd_status status = records->files->list(records, kind, listing.page, add_to_listing, &listing, err);
    return qd_listing_reply(&listing, status, request, err);
}

static qd_status get_record(qd_request *request, qd_file_kind kind, qd_error *err)
{
    qd_file_record file;
    QD_TRY(qd_store_resolve(request->service->store, kind, request->parameters[0], &file, err));
    return qd_reply_json(request, MHD_HTTP_OK, describe(&file), err);
}

static qd_status get_bytes(qd_request *request, qd_file_kind kind, qd_error *err)
{
    qd_file_record file;
    QD_TRY(qd_store_resolve(request->service->store, kind, request->parameters[0], &file, err));
    return qd_reply_file(request, &file, err);
}

static qd_status delete_file(qd_request *request, qd_file_kind kind, qd_error *err)
{
    qd_file_record file;
    QD_TRY(qd_store_resolve(request->service->store, kind, request->parameters[0], &file, err));
    QD_TRY(qd_store_remove_file(request->service->store, &file, err));
    if (kind == QD_MODEL_FILE)
        qd_model_cache_forget(request->service->models, &file.id);
    return qd_reply_no_content(request, err);
}

qd_status qd_files_admit(qd_request *request, qd_error *err)
{
    const char *length = qd_request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    int64_t bytes;
    if (!length || !qd_parse_whole(length, &bytes))
        return QD_OK;
    return qd_scratch_check_room(&request->service->store->scratch, (uint64_t)bytes, err);
}

qd_status qd_models_post(qd_request *request, qd_error *err)
{
    const char *name = qd_request_query(request, "name");
    if (name)
        QD_TRY(qd_name_check(name, QD_INVALID_REQUEST, err));
    return post_file(request, name, err);
}

qd_status qd_models_list(qd_request *request, qd_error *err)
{
    return list_files(request, QD_MODEL_FILE, err);
}

qd_status qd_models_get(qd_request *request, qd_error *err)
{
    return get_record(request, QD_MODEL_FILE, err);
}

qd_status qd_models_get_file(qd_request *request, qd_error *err)
{
    return get_bytes(request, QD_MODEL_FILE, err);
}

qd_status qd_models_delete(qd_request *request, qd_error *err)
{
    return delete_file(request, QD_MODEL_FILE, err);
}

qd_status qd_datasets_post(qd_request *request, qd_error *err)
{
    return post_file(request, NULL, err);
}

qd_status qd_datasets_list(qd_request *request, qd_error *err)
{
    return list_files(request, QD_DATASET_FILE, err);
}

qd_status qd_datasets_get(qd_request *request, qd_error *err)
{
    return get_record(request, QD_DATASET_FILE, err);
}

qd_status qd_datasets_get_file(qd_request *request, qd_error *err)
{
    return get_bytes(request, QD_DATASET_FILE, err);
}

qd_status qd_datasets_delete(qd_request *request, qd_error *err)
{
    return delete_file(request, QD_DATASET_FILE, err);
}
