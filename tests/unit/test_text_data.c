/* Reading text datasets in any order and in little memory. The ways to save one are tried in tests/python. */
#include <stdio.h>

#include "base/allowance.h"
#include "data/dataset.h"
#include "testing.h"

enum {
    ROWS = 50001,
    BATCH = 4,
    MEMORY_BYTES = 400 * 1024, /* An offset for each row would take more. */
};

static char path[] = "/tmp/quantd-test-XXXXXX";
static qd_error err;

static int make_file(void **state)
{
    (void)state;
    return close(mkstemp(path));
}

static int remove_file(void **state)
{
    (void)state;
    return unlink(path);
}

/* Row i has `width` numbers from i on, and the label i % 7. */
typedef struct spelling {
    const char *header;
    void (*write_row)(FILE *file, size_t row);
    bool is_ragged;
} spelling;

static void write_record(FILE *file, size_t row)
{
    fprintf(file, "%zu;\"two\r\nlines\";%zu,0;%zu\r\n%s", row, row + 1, row % 7, row % 5 ? "" : "\r\n");
}

static void write_object(FILE *file, size_t row)
{
    fprintf(file, "{\"x\": [%zu, %zu], \"label\": %zu}\n", row, row + 1, row % 7);
}

static void write_ragged(FILE *file, size_t row)
{
    if (row % 2 == 0)
        write_object(file, row);
    else
        fprintf(file, "{\"x\": [%zu], \"labels\": [%zu]}\n\n", row, row % 7);
}

static qd_dataset *open_rows(const spelling *way)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(way->header, file);
    for (size_t row = 0; row < ROWS; row++)
        way->write_row(file, row);
    assert_int_equal(fclose(file), 0);

    qd_graph *graph = qd_graph_create();
    qd_graph_add_input(graph, &(qd_port){qd_value_create(graph, "x"), QD_I32, true, .shape = QD_SHAPE(-1, -1)});
    qd_dataset *dataset;
    assert_ok(qd_dataset_open(path, graph, &(qd_dataset_options){.batch_size = BATCH}, &dataset, &err));
    qd_graph_destroy(graph);
    return dataset;
}

static void assert_feed(qd_dataset *dataset, const spelling *way, size_t index)
{
    size_t first = way->is_ragged ? index : index * BATCH;
    size_t samples = way->is_ragged ? 1 : QD_MIN(BATCH, ROWS - first);
    size_t width = way->is_ragged ? 2 - index % 2 : 2;
    qd_feed feed;
    assert_ok(qd_dataset_read(dataset, index, &feed, &err));
    assert_true(qd_shape_equal(&feed.inputs[0].shape, &QD_SHAPE((int64_t)samples, (int64_t)width)));
    for (size_t i = 0; i < samples * width; i++)
        assert_int_equal(qd_tensor_int(&feed.inputs[0], i), first + i / width + i % width);
    for (size_t i = 0; i < samples; i++)
        assert_int_equal(qd_tensor_int(feed.labels, i), (first + i) % 7);
}

static void rows_come_in_any_order_and_little_memory(void **state)
{
    const spelling *way = *state;
    qd_allowance allowance = {0};
    assert_ok(qd_account_create((qd_account_terms){MEMORY_BYTES, "the test's", .refusal = QD_OUT_OF_MEMORY},
                                &allowance.account, &err));
    qd_allowance_begin(&allowance);
    qd_dataset *dataset = open_rows(way);
    size_t count = qd_dataset_feed_count(dataset);
    assert_int_equal(count, way->is_ragged ? ROWS : qd_ceil_div(ROWS, BATCH));
    for (size_t i = 0; i < count; i++)
        assert_feed(dataset, way, i);
    seed_random();
    for (size_t i = 0; i < 500; i++)
        assert_feed(dataset, way, random_below(count));

    assert_feed(dataset, way, 0);
    assert_int_equal(truncate(path, 100), 0);
    qd_feed feed;
    assert_int_not_equal(qd_dataset_read(dataset, count - 1, &feed, &err), QD_OK);
    qd_dataset_destroy(dataset);
    assert_ok(qd_allowance_end(&allowance, QD_OK, &err));
    qd_account_release(allowance.account);
}

int main(void)
{
    spelling table = {"a;note;b;label\r\n", write_record, false};
    spelling lines = {"", write_object, false};
    spelling ragged_lines = {"", write_ragged, true};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(rows_come_in_any_order_and_little_memory, &table),
        cmocka_unit_test_prestate(rows_come_in_any_order_and_little_memory, &lines),
        cmocka_unit_test_prestate(rows_come_in_any_order_and_little_memory, &ragged_lines),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
