/* A dataset in any form: checked, opened for a few models, and read. */
#include "data/dataset.h"
#include "data/npy.h"
#include "onnx/onnx.h"
#include "tests/fuzz/archives.h"
#include "tests/fuzz/fuzz.h"

const size_t fuzz_memory_bytes = 16 << 20;

enum {
    MOST_READ_FEEDS = 6
};

static void check_feed(const qd_feed *feed, const qd_graph *model)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        fuzz_require(feed->inputs[i].dtype == model->inputs.items[i].dtype, "a feed has the model's types");
        fuzz_touch(feed->inputs[i].data, qd_tensor_bytes(&feed->inputs[i]));
    }
    if (feed->labels)
        fuzz_touch(feed->labels->data, qd_tensor_bytes(feed->labels));
}

/* The last comes first, so that a compressed array is read backwards as well as forwards. */
static void read_feeds(qd_dataset *dataset, const qd_graph *model)
{
    size_t count = qd_dataset_feed_count(dataset);
    fuzz_require(count > 0, "a dataset has a feed");
    for (size_t i = 0; i <= QD_MIN(count, MOST_READ_FEEDS); i++) {
        qd_error err = {0};
        qd_feed feed;
        if (fuzz_passed(qd_dataset_read(dataset, i == 0 ? count - 1 : i - 1, &feed, &err), &err))
            check_feed(&feed, model);
    }
    qd_dataset_destroy(dataset);
}

static const qd_graph *model_at(size_t index)
{
    static const char *const paths[] = {FUZZ_FIXTURE("free.onnx"), FUZZ_FIXTURE("fixed.onnx"),
                                        FUZZ_FIXTURE("images.onnx")};
    static qd_graph *models[QD_COUNT(paths)];
    if (!models[index])
        fuzz_require(qd_onnx_load(paths[index], &models[index], &(qd_error){0}) == QD_OK, "the fixtures are there");
    return models[index];
}

void fuzz_target(const uint8_t *data, size_t bytes)
{
    qd_error err = {0};
    qd_npy_header header;
    if (fuzz_passed(qd_npy_parse(data, QD_MIN(bytes, QD_NPY_MAX_HEADER_BYTES), &header, &err), &err))
        fuzz_require(header.bytes <= bytes, "a header ends within its file");

    const char *path = fuzz_file(data, bytes);
    if (!fuzz_passed(qd_dataset_check_file(path, &err), &err))
        return;
    qd_dataset *dataset;
    if (fuzz_passed(qd_dataset_open(path, model_at(0), &(qd_dataset_options){.batch_size = 3}, &dataset, &err), &err))
        read_feeds(dataset, model_at(0));
    if (fuzz_passed(qd_dataset_open(path, model_at(1), &(qd_dataset_options){0}, &dataset, &err), &err))
        read_feeds(dataset, model_at(1));
    if (fuzz_passed(qd_dataset_open(path, model_at(2), &(qd_dataset_options){.batch_size = 2}, &dataset, &err), &err))
        read_feeds(dataset, model_at(2));
    if (fuzz_passed(qd_dataset_open(path, model_at(0), &(qd_dataset_options){.is_one_feed = true}, &dataset, &err),
                    &err))
        read_feeds(dataset, model_at(0));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed)
{
    return mutate_archive(&(dice){seed}, data, bytes, most_bytes);
}
