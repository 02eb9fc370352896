/* gpu_check [--small] [DEVICE]: every check and benchmark that needs a GPU. docs/gpu.md describes it.
 * The exit status is 1 if something fails or misses its target. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/devices.h"
#include "kernels/isa.h"
#include "tests/gpu/trials.h"

enum {
    TIMED_RUNS = 5
};

void report(rig *self, const char *subject, const char *what, double figure, double least)
{
    bool misses = !isnan(least) && !(figure >= least);
    printf("| %s | %s | %.4g | ", subject, what, figure);
    if (isnan(least))
        printf("| |\n");
    else
        printf("%g | %s |\n", least, misses ? "MISSED" : "met");
    fflush(stdout);
    self->misses += misses;
}

typedef struct tally {
    size_t steps_on_cpu;
    double device_ms;
} tally;

static void note_step(void *context, const qd_step_event *event)
{
    tally *run = context;
    if (event->on_device)
        run->device_ms += event->elapsed_ms;
    else if (!event->outputs[0] || event->outputs[0]->data != event->inputs[0]->data)
        run->steps_on_cpu++;
}

qd_status enter(entrant *self, const rig *on, qd_device *device, const qd_graph *graph, const qd_tensor *x,
                qd_error *err)
{
    *self = (entrant){.least_device_ms = INFINITY};
    QD_TRY(qd_program_create(graph, &(qd_compile_options){.device = device}, &self->program, err));
    QD_TRY(qd_session_create(self->program, on->threads, &self->session, err));
    for (int i = 0; i < (device ? TIMED_RUNS : 1); i++) {
        tally run = {0};
        qd_session_time_steps(self->session, note_step, &run);
        qd_status status = qd_session_run(self->session, x, &self->outputs, err);
        qd_session_observe(self->session, NULL, NULL);
        QD_TRY(status);
        self->steps_on_cpu = run.steps_on_cpu;
        self->least_device_ms = fmin(self->least_device_ms, run.device_ms);
    }
    return QD_OK;
}

void retire(const entrant *self)
{
    qd_session_destroy(self->session);
    qd_program_destroy(self->program);
}

/* One failure does not hide what the others would show. */
static void try_all(rig *self)
{
    static trial *const trials[] = {try_wild_index, try_integer_product, try_residual_network, try_vision_transformer,
                                    NULL};
    for (trial *const *each = trials; *each; each++) {
        qd_error err;
        if ((*each)(self, &err) == QD_OK)
            continue;
        printf("| FAILED | %s | | | |\n", err.message);
        self->misses++;
    }
}

static qd_status check(rig *self, const char *kind, qd_error *err)
{
    double started_ms = qd_clock_ms();
    QD_TRY(qd_choose_device(kind, 0, &self->device, err));
    QD_TRY(qd_threads_create(0, &self->threads, err));
    printf("%s against %zu threads on %s\n\n", qd_device_name(self->device), qd_threads_count(self->threads),
           qd_isa_name());
    printf("| Subject | Figure | Measured | At least | Verdict |\n|---|---|---:|---:|---|\n");
    report(self, "start-up check", "seconds", (qd_clock_ms() - started_ms) / 1000, NAN);

    char folder[PATH_MAX];
    QD_TRY(qd_path_format(folder, err, "%s/quantd-gpu-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp"));
    if (!mkdtemp(folder))
        return qd_fail_errno(err, "cannot make %s", folder);
    self->folder = folder;
    try_all(self);
    self->folder = NULL;
    rmdir(folder);
    report(self, "all of this", "seconds", (qd_clock_ms() - started_ms) / 1000, NAN);
    return QD_OK;
}

int main(int argc, char **argv)
{
    rig self = {
        .sizes = {.image = 224, .width = 768, .layers = 12, .square = 8192}, .samples = 128, .judges_speed = true};
    if (argc > 1 && strcmp(argv[1], "--small") == 0) {
        self = (rig){.sizes = {.image = 48, .width = 192, .layers = 3, .square = 96}, .samples = 8};
        argv++;
    }
    qd_error err;
    qd_status status = check(&self, argv[1] ? argv[1] : "cuda", &err);
    if (status != QD_OK)
        fprintf(stderr, "gpu_check: %s\n", err.message);
    qd_threads_destroy(self.threads);
    qd_device_close(self.device);
    return status == QD_OK && self.misses == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
