/* The cache of blobs. A small blob counts as one block. */
#include <pthread.h>
#include <stdatomic.h>

#include "blobbing.h"
#include "store/cache.h"

enum {
    BLOCK_BYTES = 4096,
    THREAD_COUNT = 8,
};

static qd_blob_cache *cache;
static atomic_size_t downloads;

static void reopen(double blocks)
{
    qd_blob_cache_destroy(cache);
    assert_ok(qd_blob_cache_create(inside("cache").text, (size_t)(blocks * BLOCK_BYTES), &cache, &err));
}

static qd_status download(void *text, const char *path, qd_error *why)
{
    downloads++;
    usleep(1000); /* Time for other threads to come. */
    return qd_file_write(path, text, strlen(text), QD_NO_SYNC, why);
}

static qd_status fetch_by(qd_blob_download *how, const char *text, qd_fetched *file, qd_error *why)
{
    qd_blob blob = model_of(text);
    return qd_blob_cache_fetch(cache, &blob, how, (void *)text, file, why);
}

/* Uses the blob of each letter in turn, and gives the letters that were downloaded. */
static const char *use(const char *letters)
{
    static char missed[16];
    size_t count = 0;
    for (; *letters; letters++) {
        const char text[] = {*letters, '\0'};
        size_t before = downloads;
        qd_fetched file;
        assert_ok(fetch_by(download, text, &file, &err));
        assert_true(holds(&file, text));
        qd_fetched_close(&file);
        if (downloads > before)
            missed[count++] = *letters;
    }
    missed[count] = '\0';
    return missed;
}

static qd_local_path cell_file(const char *text, const char *name)
{
    qd_local_path path;
    assert_ok(qd_path_format(path.text, &err, "%s/cache/model-%s/%s", folder.text, model_of(text).id.text, name));
    return path;
}

static bool has_cell(const char *text)
{
    return qd_is_folder(cell_file(text, "").text);
}

static void test_the_least_recently_used_goes_even_after_a_restart(void **state)
{
    (void)state;
    assert_string_equal(use("abcad"), "abcd");
    assert_false(has_cell("b"));
    assert_string_equal(use("dca"), "");
    reopen(2.5);
    assert_false(has_cell("d"));
    assert_string_equal(use("ca"), "");
}

static void test_an_open_file_stays_until_it_is_closed(void **state)
{
    (void)state;
    reopen(0);
    qd_fetched file;
    qd_blob blob = model_of("a");
    assert_ok(fetch_by(download, "a", &file, &err));
    reopen(1.5);
    qd_blob_cache_offer(cache, &blob, scratch_file_of("a").text);
    assert_string_equal(use("bc"), "bc");
    assert_int_equal(access(file.path.text, R_OK), 0);
    qd_fetched_close(&file);
    assert_string_equal(use("c"), "");
    assert_false(has_cell("a"));
}

static void test_an_offer_spares_a_download_unless_it_is_too_large(void **state)
{
    (void)state;
    static char large[4 * BLOCK_BYTES];
    memset(large, 'x', sizeof large - 1);
    qd_blob blobs[] = {model_of("a"), model_of(large)};
    qd_blob_cache_offer(cache, &blobs[0], scratch_file_of("a").text);
    qd_blob_cache_offer(cache, &blobs[1], scratch_file_of(large).text);
    assert_string_equal(use("a"), "");
    qd_blob_cache_forget(cache, &blobs[0]);
    assert_false(has_cell("a") || has_cell(large));
}

static void test_a_spoilt_or_lost_copy_is_downloaded_again(void **state)
{
    (void)state;
    assert_string_equal(use("a"), "a");
    assert_ok(qd_file_write(cell_file("a", "blob").text, "?", 1, QD_NO_SYNC, &err));
    assert_string_equal(use("aa"), "a");
    qd_local_path all = inside("cache");
    qd_local_path_remove(&all);
    assert_string_equal(use("aa"), "a");
}

static void test_a_start_clears_away_only_what_a_crash_left(void **state)
{
    (void)state;
    assert_ok(qd_make_folders(cell_file("a", "").text, &err));
    assert_ok(qd_file_write(cell_file("a", "partial").text, "", 0, QD_NO_SYNC, &err));
    assert_ok(qd_make_folders(inside("cache/model-zoo").text, &err));
    reopen(10);
    assert_false(has_cell("a"));
    assert_true(qd_is_folder(inside("cache/model-zoo").text));
}

/* The disk is full while it has the blob "a". */
static qd_status download_if_room(void *text, const char *path, qd_error *why)
{
    QD_TRY(download(text, path, why));
    return has_cell("a") ? qd_fail(why, QD_DISK_FULL, "the disk is full") : QD_OK;
}

static void test_a_full_disk_empties_the_cache(void **state)
{
    (void)state;
    qd_fetched held;
    qd_fetched file;
    assert_ok(fetch_by(download, "a", &held, &err));
    assert_fails(fetch_by(download_if_room, "b", &file, &err), QD_DISK_FULL, "full");
    assert_false(has_cell("b"));
    qd_fetched_close(&held);
    assert_ok(fetch_by(download_if_room, "b", &file, &err));
    qd_fetched_close(&file);
}

static void *use_all(void *failures)
{
    for (int round = 0; round < 20; round++) {
        for (const char *text = "abcd"; *text; text++) {
            qd_fetched file;
            qd_error why;
            if (fetch_by(download, text, &file, &why) != QD_OK || access(file.path.text, R_OK) != 0)
                ++*(atomic_size_t *)failures;
            qd_fetched_close(&file);
        }
    }
    return NULL;
}

static void use_from_threads(void)
{
    atomic_size_t failures = 0;
    pthread_t threads[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use_all, (void *)&failures), 0);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);
}

static void test_threads_share_a_download(void **state)
{
    (void)state;
    reopen(10);
    use_from_threads();
    assert_int_equal(downloads, 4);
}

static void test_threads_do_not_evict_what_another_is_opening(void **state)
{
    (void)state;
    reopen(0);
    use_from_threads();
}

static int set_up(void **state)
{
    (void)state;
    make_folder();
    downloads = 0;
    reopen(3.5);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    qd_blob_cache_destroy(cache);
    cache = NULL;
    qd_local_path_remove(&folder);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_least_recently_used_goes_even_after_a_restart),
        TEST(test_an_open_file_stays_until_it_is_closed),
        TEST(test_an_offer_spares_a_download_unless_it_is_too_large),
        TEST(test_a_spoilt_or_lost_copy_is_downloaded_again),
        TEST(test_a_start_clears_away_only_what_a_crash_left),
        TEST(test_a_full_disk_empties_the_cache),
        TEST(test_threads_share_a_download),
        TEST(test_threads_do_not_evict_what_another_is_opening),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
