/* Datasets, the .npz format and the files beneath them. NumPy's own files are tried in tests/python. */
#include <math.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/numbers.h"
#include "data/cast.h"
#include "data/dataset.h"
#include "data/npy.h"
#include "data/npz.h"
#include "testing.h"

enum {
    SAMPLES = 5,
    WIDTH = 3,
};

static char folder[] = "/tmp/quantd-test-XXXXXX";
static char path[PATH_MAX];
static qd_error err;

static int make_folder(void **state)
{
    (void)state;
    return !mkdtemp(folder) || qd_path_format(path, &err, "%s/data.npz", folder) != QD_OK;
}

/* It fails if a temporary file was left behind. */
static int remove_folder(void **state)
{
    (void)state;
    unlink(path);
    return rmdir(folder);
}

/* Inputs x, float32 [batch, WIDTH], and rate, an int64 scalar. */
static qd_graph *sample_graph(int64_t batch)
{
    qd_graph *graph = qd_graph_create();
    qd_graph_add_input(graph, &(qd_port){qd_value_create(graph, "x"), QD_F32, true, .shape = QD_SHAPE(batch, WIDTH)});
    qd_graph_add_input(graph, &(qd_port){qd_value_create(graph, "rate"), QD_I64, .has_shape = true});
    return graph;
}

/* Element i of x is i, and rate is 16000; neither has the model's type. Returns the file's bytes. */
static qd_buffer *write_sample(void)
{
    double numbers[SAMPLES * WIDTH];
    for (size_t i = 0; i < QD_COUNT(numbers); i++)
        numbers[i] = (double)i;
    const qd_named_tensor arrays[] = {
        {"rate", &(qd_tensor){QD_I16, QD_SCALAR_SHAPE, &(int16_t){16000}, NULL}},
        {"x", &(qd_tensor){QD_F64, QD_SHAPE(SAMPLES, WIDTH), numbers, NULL}},
    };
    assert_ok(qd_npz_save(arrays, QD_COUNT(arrays), path, &err));
    qd_buffer *file;
    assert_ok(qd_buffer_map(path, &file, &err));
    return file;
}

static qd_status open_sample(int64_t batch, size_t batch_size, qd_dataset **dataset)
{
    qd_graph *graph = sample_graph(batch);
    *dataset = NULL;
    qd_status status = qd_dataset_open(path, graph, &(qd_dataset_options){.batch_size = batch_size}, dataset, &err);
    qd_graph_destroy(graph);
    return status;
}

static void assert_feed(qd_dataset *dataset, size_t index, size_t first_sample, size_t samples)
{
    qd_feed feed;
    assert_ok(qd_dataset_read(dataset, index, &feed, &err));
    assert_int_equal(feed.first_sample, first_sample);
    assert_int_equal(feed.samples, samples);
    assert_true(qd_shape_equal(&feed.inputs[0].shape, &QD_SHAPE((int64_t)samples, WIDTH)));
    for (size_t i = 0; i < samples * WIDTH; i++)
        assert_true(((float *)feed.inputs[0].data)[i] == (float)(first_sample * WIDTH + i));
    assert_int_equal(*(int64_t *)feed.inputs[1].data, 16000);
}

static void a_free_batch_ends_with_a_short_feed(void **state)
{
    (void)state;
    qd_buffer_release(write_sample());
    qd_dataset *dataset;
    assert_ok(open_sample(-1, 2, &dataset));
    assert_int_equal(qd_dataset_feed_count(dataset), 3);
    assert_int_equal(qd_dataset_unused_samples(dataset), 0);
    assert_feed(dataset, 2, 4, 1);
    assert_feed(dataset, 0, 0, 2);
    assert_feed(dataset, 1, 2, 2);
    qd_dataset_destroy(dataset);

    assert_ok(open_sample(-1, SIZE_MAX, &dataset));
    assert_feed(dataset, 0, 0, SAMPLES);
    qd_dataset_destroy(dataset);
}

static void a_fixed_batch_leaves_samples_over(void **state)
{
    (void)state;
    qd_buffer_release(write_sample());
    qd_dataset *dataset;
    assert_ok(open_sample(2, 0, &dataset));
    assert_int_equal(qd_dataset_feed_count(dataset), 2);
    assert_int_equal(qd_dataset_unused_samples(dataset), 1);
    assert_feed(dataset, 1, 2, 2);
    qd_dataset_destroy(dataset);

    assert_int_equal(open_sample(2, 3, &dataset), QD_INVALID_DATA);
    assert_int_equal(open_sample(SAMPLES + 1, 0, &dataset), QD_INVALID_DATA);
    assert_int_equal(open_sample(0, 0, &dataset), QD_INVALID_DATA);
}

static void every_truncation_is_named(void **state)
{
    (void)state;
    qd_buffer *file = write_sample();
    for (size_t bytes = strlen("PK"); bytes < file->bytes; bytes++) {
        assert_ok(qd_file_write(path, file->data, bytes, QD_NO_SYNC, &err));
        assert_int_equal(qd_dataset_check_file(path, &err), QD_INVALID_DATA);
        assert_non_null(strstr(err.message, "truncated"));
    }
    qd_buffer_release(file);
}

/* Much of a zip file is redundant, and the rest is under a checksum. */
static void mutated_files_are_refused_or_unharmed(void **state)
{
    (void)state;
    const size_t rounds = 3000;
    qd_buffer *file = write_sample();
    uint8_t *mutant = qd_alloc(file->bytes, 1);
    seed_random();
    size_t unharmed = 0;
    for (size_t round = 0; round < rounds; round++) {
        memcpy(mutant, file->data, file->bytes);
        mutate(mutant, file->bytes, round);
        assert_ok(qd_file_write(path, mutant, file->bytes, QD_NO_SYNC, &err));
        qd_dataset *dataset;
        if (open_sample(-1, SAMPLES, &dataset) == QD_OK) {
            assert_feed(dataset, 0, 0, SAMPLES);
            unharmed++;
        } else {
            assert_int_equal(err.status, QD_INVALID_DATA);
        }
        qd_dataset_destroy(dataset);
    }
    assert_in_range(unharmed, 1, rounds / 2);
    qd_free(mutant);
    qd_buffer_release(file);
}

/* In a small file the checksum would catch these before the parser saw them. */
static void mutated_headers_are_refused_or_sound(void **state)
{
    (void)state;
    static const char alphabet[] = "0123456789(),'\" :{}[L<f";
    const qd_npy_text text = qd_npy_format(QD_U16, &QD_SHAPE(1, 2, 3, 4, 5, 6, 7, 80000000));
    qd_npy_header header;
    assert_ok(qd_npy_parse((const uint8_t *)text.data, text.bytes, &header, &err));
    assert_int_equal(header.shape.dims[7], 80000000);

    seed_random();
    for (size_t round = 0; round < 20000; round++) {
        size_t bytes = text.bytes - (round % 8 ? 0 : random_below(text.bytes));
        uint8_t *mutant = memcpy(qd_alloc(bytes, 1), text.data, bytes);
        for (size_t edit = 0; edit <= round % 4; edit++) {
            size_t at = random_below(bytes);
            mutant[at] = (uint8_t)alphabet[random_below(sizeof alphabet)];
        }
        if (qd_npy_parse(mutant, bytes, &header, &err) == QD_OK) {
            assert_true((header.dtype == QD_UNTYPED || qd_dtype_is_supported(header.dtype)) && header.bytes <= bytes);
            assert_ok(qd_shape_check(&header.shape, QD_INVALID_DATA, &err));
        }
        qd_free(mutant);
    }
}

static bool casts(qd_dtype from, void *element, qd_dtype to)
{
    return qd_cast(&(qd_tensor){from, QD_SCALAR_SHAPE, element, NULL}, to, NULL, &err) == QD_OK;
}

static void conversions_harm_no_value(void **state)
{
    (void)state;
    assert_true(casts(QD_F64, &(double){0.1}, QD_F32));
    assert_true(casts(QD_F64, &(double){NAN}, QD_F16));
    assert_true(casts(QD_F64, &(double){-INFINITY}, QD_BF16));
    assert_true(casts(QD_F64, &(double){-128}, QD_I8));
    assert_true(casts(QD_F64, &(double){-0x1p63}, QD_I64));
    assert_true(casts(QD_I64, &(int64_t){1 << 24}, QD_F32));
    assert_true(casts(QD_I64, &(int64_t){INT64_MAX}, QD_U64));
    assert_true(casts(QD_I64, &(int64_t){1}, QD_BOOL));

    assert_false(casts(QD_F64, &(double){1e39}, QD_F32));
    assert_false(casts(QD_F32, &(float){65520}, QD_F16));
    assert_false(casts(QD_F32, &(float){0.5F}, QD_I64));
    assert_false(casts(QD_F32, &(float){NAN}, QD_I32));
    assert_false(casts(QD_F64, &(double){0x1p63}, QD_I64));
    assert_false(casts(QD_I64, &(int64_t){(1 << 24) + 1}, QD_F32));
    assert_false(casts(QD_I64, &(int64_t){INT64_MAX}, QD_F64));
    assert_false(casts(QD_I64, &(int64_t){-1}, QD_U64));
    assert_false(casts(QD_U64, &(uint64_t){UINT64_MAX}, QD_I64));
    assert_false(casts(QD_I32, &(int32_t){256}, QD_U8));
    assert_false(casts(QD_BOOL, &(uint8_t){2}, QD_BOOL));
}

static void an_abandoned_file_leaves_the_old_one(void **state)
{
    (void)state;
    qd_new_file file;
    assert_ok(qd_file_write(path, "abc", 3, QD_SYNC, &err));
    assert_ok(qd_file_begin(&file, path, &err));
    qd_file_append(&file, "other", 5);
    qd_file_abandon(&file);

    qd_digest digest;
    assert_ok(qd_digest_file(path, &digest, &err));
    assert_string_equal(digest.hex, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

static void a_full_disk_is_named(void **state)
{
    (void)state;
    assert_int_equal(qd_file_write("/dev/full", "abc", 3, QD_SYNC, &err), QD_DISK_FULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_free_batch_ends_with_a_short_feed),
        cmocka_unit_test(a_fixed_batch_leaves_samples_over),
        cmocka_unit_test(every_truncation_is_named),
        cmocka_unit_test(mutated_files_are_refused_or_unharmed),
        cmocka_unit_test(mutated_headers_are_refused_or_sound),
        cmocka_unit_test(conversions_harm_no_value),
        cmocka_unit_test(an_abandoned_file_leaves_the_old_one),
        cmocka_unit_test(a_full_disk_is_named),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
