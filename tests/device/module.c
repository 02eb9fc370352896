/* The test device's module. QUANTD_TEST_DEVICES is how many devices it shows (default: 1). */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/device/protocol.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int channel = -1;

/* The process lies beside the module, and ends when the socket closes. */
static bool start_process(void)
{
    Dl_info self;
    char folder[PATH_MAX];
    char path[PATH_MAX + 32];
    int ends[2];
    if (!dladdr(&channel, &self) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    snprintf(folder, sizeof folder, "%s", self.dli_fname);
    snprintf(path, sizeof path, "%s/test_device_process", dirname(folder));

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    bool has_started = posix_spawn(NULL, path, &actions, NULL, (char *[]){path, NULL}, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    channel = ends[0];
    return has_started;
}

static bool converse(const request *asked, const void *from, void *to, answer *answered)
{
    if (channel < 0 && !start_process())
        return false;
    if (!send_all(channel, asked, sizeof *asked) || (from && !send_all(channel, from, asked->bytes)))
        return false;
    if (!receive_all(channel, answered, sizeof *answered))
        return false;
    return !to || answered->error.status != QD_OK || receive_all(channel, to, asked->bytes);
}

static qd_status ask(request asked, const void *from, void *to, void **address, qd_error *err)
{
    answer answered;
    pthread_mutex_lock(&lock);
    bool is_alive = converse(&asked, from, to, &answered);
    pthread_mutex_unlock(&lock);
    if (!is_alive)
        return qd_fail(err, QD_UNAVAILABLE, "the device's process has ended");
    if (answered.error.status != QD_OK)
        *err = answered.error;
    else if (address)
        *address = answered.address;
    return answered.error.status;
}

static qd_status count_devices(size_t *count, qd_error *err)
{
    (void)err;
    const char *wanted = getenv("QUANTD_TEST_DEVICES");
    *count = wanted ? strtoul(wanted, NULL, 10) : 1;
    return QD_OK;
}

static qd_status name_device(size_t device, char name[QD_DEVICE_NAME_BYTES], qd_error *err)
{
    (void)device;
    (void)err;
    snprintf(name, QD_DEVICE_NAME_BYTES, "the test device");
    return QD_OK;
}

static qd_status allocate(size_t device, size_t bytes, void **memory, qd_error *err)
{
    (void)device;
    return ask((request){ALLOCATE, .bytes = bytes}, NULL, NULL, memory, err);
}

static void release(size_t device, void *memory)
{
    (void)device;
    ask((request){RELEASE, .address = memory}, NULL, NULL, NULL, &(qd_error){0});
}

/* Each request is done before it returns, so a stream needs no state. */
static qd_status open_stream(size_t device, qd_stream **stream, qd_error *err)
{
    (void)device;
    (void)err;
    *stream = NULL;
    return QD_OK;
}

static void close_stream(qd_stream *stream)
{
    (void)stream;
}

static qd_status wait_for(qd_stream *stream, qd_error *err)
{
    (void)stream;
    (void)err;
    return QD_OK;
}

static qd_status upload(qd_stream *stream, void *to, const void *from, size_t bytes, qd_error *err)
{
    (void)stream;
    return ask((request){UPLOAD, .address = to, .bytes = bytes}, from, NULL, NULL, err);
}

static qd_status download(qd_stream *stream, void *to, const void *from, size_t bytes, qd_error *err)
{
    (void)stream;
    return ask((request){DOWNLOAD, .address = (void *)from, .bytes = bytes}, NULL, to, NULL, err);
}

static qd_status launch(qd_stream *stream, qd_work work, const void *arguments, size_t count, qd_error *err)
{
    (void)stream;
#define ARGUMENT_BYTES(name) sizeof(qd_##name##_work),
    static const size_t bytes[] = {QD_EACH_WORK(ARGUMENT_BYTES)};
    return ask((request){LAUNCH, work, .bytes = bytes[work], .count = count}, arguments, NULL, NULL, err);
}

__attribute__((visibility("default"))) const qd_backend qd_module_backend = {
    .build = QD_VERSION,
    .work_signature = QD_WORK_SIGNATURE,
    .kind = DEVICE_KIND,
    .count_devices = count_devices,
    .name_device = name_device,
    .allocate = allocate,
    .release = release,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .upload = upload,
    .download = download,
    .wait = wait_for,
    .launch = launch,
};
