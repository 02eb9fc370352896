/* Writes each feed that a job would get as FOLDER/N.npz, and prints the dataset's warnings, one a line. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "data/npz.h"
#include "quant/config/config.h"

enum {
    MOST_ARRAYS = 8
};

typedef struct dump {
    json_t *json;
    qd_config config;
    qd_graph *graph;
    qd_dataset *dataset;
} dump;

static void print_warning(void *context, const char *warning)
{
    (void)context;
    puts(warning);
}

static qd_status save_feed(dump *self, size_t index, const char *folder, qd_error *err)
{
    qd_feed feed;
    QD_TRY(qd_dataset_read(self->dataset, index, &feed, err));
    qd_named_tensor arrays[MOST_ARRAYS];
    size_t count = 0;
    for (; count < self->graph->inputs.count && count < MOST_ARRAYS - 1; count++)
        arrays[count] = (qd_named_tensor){self->graph->inputs.items[count].value->name, &feed.inputs[count]};
    if (feed.labels)
        arrays[count++] = (qd_named_tensor){QD_LABELS, feed.labels};
    char path[PATH_MAX];
    QD_TRY(qd_path_format(path, err, "%s/%zu.npz", folder, index));
    return qd_npz_save(arrays, count, path, err);
}

static qd_status run(dump *self, char *const arguments[4], qd_error *err)
{
    QD_TRY(qd_json_parse_object(arguments[2], strlen(arguments[2]), "the config", QD_INVALID_CONFIG, &self->json, err));
    QD_TRY(qd_config_init(&self->config, self->json, err));
    QD_TRY(qd_onnx_load(arguments[0], &self->graph, err));
    const qd_dataset_options options = {
        .batch_size = self->config.batch_size,
        .preprocess = self->config.preprocess,
        .warn = print_warning,
    };
    QD_TRY(qd_dataset_open(arguments[1], self->graph, &options, &self->dataset, err));
    for (size_t i = 0; i < qd_dataset_feed_count(self->dataset); i++)
        QD_TRY(save_feed(self, i, arguments[3], err));
    return QD_OK;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fprintf(stderr, "Usage: dump_feeds MODEL DATASET CONFIG FOLDER\n");
        return 2;
    }
    dump self = {0};
    qd_error err = {0};
    qd_status status = run(&self, argv + 1, &err);
    if (status != QD_OK)
        fprintf(stderr, "%s: %s\n", qd_status_code(status), err.message);
    qd_dataset_destroy(self.dataset);
    qd_graph_destroy(self.graph);
    qd_config_deinit(&self.config);
    json_decref(self.json);
    return status == QD_OK ? 0 : 1;
}
