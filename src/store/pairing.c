#include "store/pairing.h"

#include <stdio.h>
#include <string.h>

#include "base/chance.h"
#include "base/numbers.h"
#include "net/s3/s3.h"

#define LABEL_NAME "STORE"

static const qd_s3_terms terms = {.patience_s = 5, .stall_s = 10};

typedef struct couple {
    qd_records *records;
    qd_identity identity;
    const char *url;
    qd_s3 *s3;
    qd_s3_path label_path;
    qd_id label; /* Not set if the bucket has none. */
} couple;

static qd_status locate_label(const char *url, qd_s3_path *path, qd_error *err)
{
    QD_TRY(qd_s3_path_parse(url, path, err));
    size_t length = strlen(path->key);
    while (length > 0 && path->key[length - 1] == '/')
        length--;
    size_t room = sizeof path->key - length;
    if ((size_t)snprintf(path->key + length, room, "%s" LABEL_NAME, length > 0 ? "/" : "") >= room)
        return qd_fail(err, QD_INVALID_REQUEST, "the prefix in --blobs is too long");
    return QD_OK;
}

/* What follows the id, such as the end of its line, is dropped. */
static qd_status add_to_label(void *context, const char *data, size_t bytes, qd_error *err)
{
    (void)err;
    qd_id *label = context;
    size_t length = strlen(label->text);
    memcpy(label->text + length, data, QD_MIN(bytes, sizeof label->text - 1 - length));
    return QD_OK;
}

static qd_status read_label(couple *self, qd_error *err)
{
    qd_status status = qd_s3_get(self->s3, &self->label_path, terms, add_to_label, &self->label, err);
    return status == QD_NOT_FOUND ? QD_OK : status;
}

/* The database gets its id before the bucket gets the label, and counts as paired only after that. So neither reading
 * can be misled by another process that is pairing the two. */
static qd_status check(couple *self, qd_error *err)
{
    QD_TRY(qd_records_get_identity(self->records, &self->identity, err));
    QD_TRY(read_label(self, err));
    if (!qd_id_is_set(&self->label)) {
        if (!self->identity.is_paired)
            return QD_OK;
        return qd_fail(err, QD_CONFLICT,
                       "the database's files are not in %s, which has no object " LABEL_NAME
                       ": give the --blobs that it was first used with, or copy all of that here",
                       self->url);
    }
    QD_TRY(qd_records_get_identity(self->records, &self->identity, err));
    if (strcmp(self->label.text, self->identity.id.text) == 0)
        return QD_OK;
    return qd_fail(err, QD_CONFLICT, "%s belongs to another database: give that one as --database, or another prefix",
                   self->url);
}

static qd_status take_an_id(couple *self, qd_error *err)
{
    qd_digest chance;
    QD_TRY(qd_chance_draw(&chance, err));
    const qd_identity offer = {.id = qd_id_from(chance.hex)};
    QD_TRY(qd_records_offer_identity(self->records, &offer, err));
    return qd_records_get_identity(self->records, &self->identity, err);
}

static qd_status make(couple *self, qd_error *err)
{
    QD_TRY(check(self, err));
    if (self->identity.is_paired)
        return QD_OK;
    if (!qd_id_is_set(&self->label)) {
        QD_TRY(take_an_id(self, err));
        QD_TRY(qd_s3_put(self->s3, &self->label_path, terms, qd_http_body_of_text(self->identity.id.text), err));
    }
    self->identity.is_paired = true;
    return qd_records_offer_identity(self->records, &self->identity, err);
}

static qd_status with_couple(qd_records *records, const char *url, qd_status (*act)(couple *self, qd_error *err),
                             qd_error *err)
{
    couple self = {.records = records, .url = url};
    QD_TRY(locate_label(url, &self.label_path, err));
    QD_TRY(qd_s3_create(&self.s3, err));
    qd_status status = act(&self, err);
    qd_s3_destroy(self.s3);
    return status;
}

qd_status qd_pairing_check(qd_records *records, const char *bucket_url, qd_error *err)
{
    return with_couple(records, bucket_url, check, err);
}

qd_status qd_pairing_make(qd_records *records, const char *bucket_url, qd_error *err)
{
    return with_couple(records, bucket_url, make, err);
}
