/* What every blob store must do. It tests a folder, or S3 under the URL that tests/python/test_s3.py gives it. */
#include <pthread.h>
#include <sys/stat.h>

#include "blobbing.h"
#include "net/s3/s3.h"
#include "tests/tools/faults.h"

static const char *base_url;
static qd_blobs *blobs;

/* Where the store of this test has `name`. */
static qd_local_path place_of(const char *name)
{
    qd_local_path place;
    const char *own = strrchr(folder.text, '/');
    assert_ok(qd_path_format(place.text, &err, "%s%s/%s", base_url ? base_url : folder.text, own, name));
    return place;
}

static void close_store(void)
{
    if (blobs)
        blobs->destroy(blobs);
    blobs = NULL;
}

/* As another machine would, with nothing cached. */
static qd_status reopen(void)
{
    close_store();
    qd_local_path cache = inside("cache");
    qd_local_path_remove(&cache);
    if (base_url)
        return qd_s3_blobs_open(place_of("").text, inside("cache").text, 1 << 20, &blobs, &err);
    return qd_folder_blobs_open(place_of("").text, &blobs, &err);
}

static qd_status inspect(const char *place)
{
    close_store();
    if (base_url)
        return qd_s3_blobs_inspect(place, inside("cache").text, &blobs, &err);
    return qd_folder_blobs_inspect(place, &blobs, &err);
}

/* Writes behind the store's back. */
static void plant(const char *name, const char *text)
{
    if (!base_url) {
        assert_ok(qd_file_write(place_of(name).text, text, strlen(text), QD_NO_SYNC, &err));
        return;
    }
    qd_s3 *s3;
    qd_s3_path path;
    assert_ok(qd_s3_create(&s3, &err));
    assert_ok(qd_s3_path_parse(place_of(name).text, &path, &err));
    assert_ok(qd_s3_put_file(s3, &path, (qd_s3_terms){0}, scratch_file_of(text).text, &err));
    qd_s3_destroy(s3);
}

static qd_status put(qd_blob blob, const char *text)
{
    return blobs->put(blobs, &blob, scratch_file_of(text).text, &err);
}

static qd_status fetch(qd_blob blob, const char *text)
{
    qd_fetched file;
    QD_TRY(blobs->fetch(blobs, &blob, &file, &err));
    struct stat named = {0};
    struct stat opened = {0};
    assert_true(stat(file.path.text, &named) == 0 && fstat(file.descriptor, &opened) == 0);
    assert_int_equal(named.st_ino, opened.st_ino);
    assert_true(holds(&file, text));
    qd_fetched_close(&file);
    return QD_OK;
}

typedef struct roll {
    qd_blob items[3];
    size_t count;
} roll;

static qd_status enroll(void *context, const qd_blob *blob, qd_error *why)
{
    roll *self = context;
    if (self->count == QD_COUNT(self->items))
        return qd_fail(why, QD_TOO_LARGE, "the roll is full");
    self->items[self->count++] = *blob;
    return QD_OK;
}

static size_t times_listed(qd_blob blob)
{
    roll all = {0};
    assert_ok(blobs->list(blobs, enroll, &all, &err));
    size_t times = 0;
    for (const qd_blob *item = all.items; item < all.items + all.count; item++)
        times += item->kind == blob.kind && item->copy == blob.copy && strcmp(item->id.text, blob.id.text) == 0;
    return times;
}

static void test_blobs_outlast_the_store(void **state)
{
    (void)state;
    assert_ok(put(model_of("bytes"), "bytes"));
    assert_ok(put(model_of(""), ""));
    for (int round = 0; round < 2; round++) {
        assert_ok(blobs->ping(blobs, &err));
        assert_ok(fetch(model_of("bytes"), "bytes"));
        assert_ok(fetch(model_of(""), ""));
        assert_ok(reopen());
    }
    assert_ok(inspect(place_of("").text));
    assert_ok(fetch(model_of("bytes"), "bytes"));
}

static void test_kinds_and_copies_have_places_of_their_own(void **state)
{
    (void)state;
    qd_id id = model_of("a").id;
    const qd_blob all[] = {{QD_MODEL_FILE, .id = id}, {QD_MODEL_FILE, id, .copy = 7}, {QD_DATASET_FILE, .id = id}};
    for (size_t i = 0; i < QD_COUNT(all); i++) {
        assert_fails(fetch(all[i], "a"), QD_DAMAGED, "is missing");
        assert_ok(put(all[i], "a"));
    }
    for (size_t i = 0; i < QD_COUNT(all); i++) {
        assert_int_equal(times_listed(all[i]), 1);
        assert_ok(fetch(all[i], "a"));
        assert_ok(blobs->remove(blobs, &all[i], &err));
        assert_int_equal(times_listed(all[i]), 0);
        assert_fails(fetch(all[i], "a"), QD_DAMAGED, "is missing");
        assert_ok(blobs->remove(blobs, &all[i], &err));
    }
}

static void test_an_open_file_outlasts_its_removal(void **state)
{
    (void)state;
    qd_blob blob = model_of("a");
    qd_fetched file;
    assert_ok(put(blob, "a"));
    assert_ok(blobs->fetch(blobs, &blob, &file, &err));
    assert_ok(blobs->remove(blobs, &blob, &err));
    assert_true(holds(&file, "a"));
    qd_fetched_close(&file);
}

static void test_damage_is_seen_and_a_put_mends_it(void **state)
{
    (void)state;
    qd_blob blob = model_of("sound");
    qd_local_path name;
    assert_ok(qd_local_path_join(&name, "models", blob.id.text, &err));
    plant(name.text, "s0und");
    assert_fails(fetch(blob, "sound"), QD_DAMAGED, "does not match its hash");
    assert_ok(put(blob, "sound"));
    assert_ok(reopen());
    assert_ok(fetch(blob, "sound"));
}

static void test_a_list_has_only_blobs_and_ends_when_its_visitor_fails(void **state)
{
    (void)state;
    roll all = {0};
    plant("models/notes.txt", "not a blob");
    assert_ok(blobs->list(blobs, enroll, &all, &err));
    assert_int_equal(all.count, 0);
    for (const char *text = "abcd"; *text; text++)
        assert_ok(put(model_of(text), text));
    assert_int_equal(blobs->list(blobs, enroll, &all, &err), QD_TOO_LARGE);
    assert_string_equal(err.message, "the roll is full");
}

static void test_an_id_must_be_a_digest(void **state)
{
    (void)state;
    qd_blob blob = {.id = qd_id_from("../FORMAT")};
    assert_fails(put(blob, "a"), QD_INTERNAL, "not the id of a blob");
    assert_fails(fetch(blob, "a"), QD_INTERNAL, "not the id of a blob");
    assert_fails(blobs->remove(blobs, &blob, &err), QD_INTERNAL, "not the id of a blob");
}

static void test_only_known_formats_open(void **state)
{
    (void)state;
    plant("FORMAT", "1\n");
    assert_ok(reopen());
    plant("FORMAT", "3\n");
    assert_fails(reopen(), QD_UNSUPPORTED, "run a newer quantd");
    assert_fails(inspect(place_of("").text), QD_UNSUPPORTED, "run a newer quantd");
    plant("FORMAT", "something else, which is longer than any number");
    assert_fails(reopen(), QD_IO_ERROR, "FORMAT is damaged");
}

static void *fetch_all(void *is_sound)
{
    for (const char *text = "abcd"; *text; text++) {
        qd_blob blob = model_of(text);
        qd_fetched file;
        qd_error why;
        if (blobs->fetch(blobs, &blob, &file, &why) != QD_OK || !holds(&file, text))
            *(bool *)is_sound = false;
        qd_fetched_close(&file);
    }
    return NULL;
}

static void test_many_threads_fetch_at_once(void **state)
{
    (void)state;
    for (const char *text = "abcd"; *text; text++)
        assert_ok(put(model_of(text), text));
    assert_ok(reopen());
    pthread_t threads[12];
    bool is_sound[QD_COUNT(threads)];
    for (size_t i = 0; i < QD_COUNT(threads); i++) {
        is_sound[i] = true;
        assert_int_equal(pthread_create(&threads[i], NULL, fetch_all, &is_sound[i]), 0);
    }
    for (size_t i = 0; i < QD_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < QD_COUNT(threads); i++)
        assert_true(is_sound[i]);
}

static qd_status use_everything(void)
{
    qd_blob blob = model_of("a");
    QD_TRY(reopen());
    QD_TRY(put(blob, "a"));
    QD_TRY(reopen());
    QD_TRY(fetch(blob, "a"));
    QD_TRY(blobs->list(blobs, enroll, &(roll){0}, &err));
    QD_TRY(blobs->ping(blobs, &err));
    return blobs->remove(blobs, &blob, &err);
}

static void test_every_failed_allocation_is_a_clean_error(void **state)
{
    (void)state;
    size_t failing = 0;
    qd_status status;
    do {
        failing++;
        fail_allocations(failing, failing);
        status = use_everything();
    } while (status == QD_OUT_OF_MEMORY);
    size_t allocations = faults->calls;
    fail_allocations(0, 0);
    assert_ok(status);
    assert_in_range(allocations, 1, failing - 1);
}

static int set_up(void **state)
{
    (void)state;
    make_folder();
    assert_ok(reopen());
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    close_store();
    qd_local_path_remove(&folder);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int count, char **arguments)
{
    base_url = count > 1 ? arguments[1] : NULL;
    const struct CMUnitTest tests[] = {
        TEST(test_blobs_outlast_the_store),
        TEST(test_kinds_and_copies_have_places_of_their_own),
        TEST(test_an_open_file_outlasts_its_removal),
        TEST(test_damage_is_seen_and_a_put_mends_it),
        TEST(test_a_list_has_only_blobs_and_ends_when_its_visitor_fails),
        TEST(test_an_id_must_be_a_digest),
        TEST(test_only_known_formats_open),
        TEST(test_many_threads_fetch_at_once),
        TEST(test_every_failed_allocation_is_a_clean_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
