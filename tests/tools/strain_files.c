/* Reads a model and a dataset, and writes the model as a tar: first with each allocation failing in turn, and then with
 * random damage to the files, which it changes in place. The Python tests supply files of every form. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "data/dataset.h"
#include "onnx/onnx.h"
#include "tests/tools/faults.h"

enum {
    DAMAGE_ROUNDS = 400
};

static qd_status use_files(char *const paths[3], qd_error *err)
{
    qd_graph *graph = NULL;
    qd_dataset *dataset = NULL;
    qd_onnx_draft draft = {0};
    qd_feed feed;
    qd_status status = qd_onnx_load(paths[0], &graph, err);
    if (status == QD_OK)
        status = qd_dataset_open(paths[1], graph, &(qd_dataset_options){0}, &dataset, err);
    for (size_t i = 0; status == QD_OK && i < qd_dataset_feed_count(dataset); i++)
        status = qd_dataset_read(dataset, i, &feed, err);
    if (status == QD_OK)
        status = qd_onnx_draft_write(&draft, graph, &(qd_onnx_target){paths[2], QD_EXTERNAL_DATA_ALWAYS, false}, err);
    qd_onnx_draft_deinit(&draft);
    qd_dataset_destroy(dataset);
    qd_graph_destroy(graph);
    return status;
}

static bool survives_failed_allocations(char *const paths[3], qd_error *err)
{
    for (size_t number = 1;; number++) {
        fail_allocations(number, number);
        qd_status status = use_files(paths, err);
        if (faults->calls < number) {
            fail_allocations(0, 0);
            return status == QD_OK;
        }
        if (status != QD_OUT_OF_MEMORY)
            return false;
    }
}

static bool flip_bits(int descriptor, off_t offset, uint8_t bits)
{
    uint8_t byte;
    return pread(descriptor, &byte, 1, offset) == 1 && pwrite(descriptor, &(uint8_t){byte ^ bits}, 1, offset) == 1;
}

static bool survives_damage(char *const paths[3], const char *victim, qd_error *err)
{
    unsigned short seed[3] = {1, 2, 3};
    int descriptor = open(victim, O_RDWR | O_CLOEXEC);
    off_t bytes = lseek(descriptor, 0, SEEK_END);
    bool survives = bytes > 0;
    for (int round = 0; survives && round < DAMAGE_ROUNDS; round++) {
        off_t offset = nrand48(seed) % bytes;
        uint8_t bits = (uint8_t)(1U << nrand48(seed) % 8);
        qd_status status = flip_bits(descriptor, offset, bits) ? use_files(paths, err) : QD_IO_ERROR;
        survives = flip_bits(descriptor, offset, bits) && (status == QD_OK || status == QD_INVALID_MODEL ||
                                                           status == QD_INVALID_DATA || status == QD_UNSUPPORTED);
    }
    close(descriptor);
    return survives;
}

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < FD_SETSIZE; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "Usage: strain_files MODEL DATASET RESULT\n");
        return 2;
    }
    qd_error err = {0};
    int descriptors = count_descriptors();
    if (survives_failed_allocations(argv + 1, &err) && survives_damage(argv + 1, argv[1], &err) &&
        survives_damage(argv + 1, argv[2], &err) && count_descriptors() == descriptors)
        return 0;
    fprintf(stderr, "allocation %zu, %d descriptors leaked; the last error was %s: %s\n", faults->first,
            count_descriptors() - descriptors, qd_status_code(err.status), err.message);
    return 1;
}
