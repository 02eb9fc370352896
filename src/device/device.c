#include "device/device.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "device/internal.h"
#include "device/module_folder.h"

#define MODULE_FILE "quantd-cuda.so"

/* It is beside the executable in a build folder, and among the libraries once installed. */
static qd_status find_module(char path[PATH_MAX], qd_error *err)
{
    char executable[PATH_MAX];
    size_t bytes = sizeof executable;
    if (uv_exepath(executable, &bytes) == 0) {
        QD_TRY(qd_path_format(path, err, "%s/" MODULE_FILE, dirname(executable)));
        if (access(path, F_OK) == 0)
            return QD_OK;
    }
    QD_TRY(qd_path_format(path, err, QD_MODULE_FOLDER "/" MODULE_FILE));
    if (access(path, F_OK) != 0)
        return qd_fail(err, QD_UNAVAILABLE, "this build has no CUDA module: %s is missing", path);
    return QD_OK;
}

/* Modules stay loaded: CUDA's runtime leaves threads and exit handlers behind. */
static qd_status load_backend(const qd_backend **backend, qd_error *err)
{
    char found[PATH_MAX];
    const char *path = getenv("QUANTD_DEVICE_MODULE");
    if (!path || !path[0]) {
        /* The module brings a gigabyte of libraries with it, so the driver is looked for first. */
        if (!dlopen("libcuda.so.1", RTLD_LAZY))
            return qd_fail(err, QD_NOT_FOUND, "there is no NVIDIA driver (%s)", dlerror());
        QD_TRY(find_module(found, err));
        path = found;
    }
    void *module = dlopen(path, RTLD_NOW);
    *backend = module ? dlsym(module, QD_BACKEND_SYMBOL) : NULL;
    if (!*backend)
        return qd_fail(err, QD_UNAVAILABLE, "cannot load the device's module: %s", dlerror());
    if (strcmp((*backend)->build, QD_VERSION) != 0 || (*backend)->work_signature != QD_WORK_SIGNATURE)
        return qd_fail(err, QD_UNAVAILABLE, "%s belongs to another build of quantd (%s)", path, (*backend)->build);
    return QD_OK;
}

qd_status qd_device_open(size_t turn, qd_device **device, qd_error *err)
{
    const qd_backend *backend;
    size_t count;
    char name[QD_DEVICE_NAME_BYTES];
    QD_TRY(load_backend(&backend, err));
    QD_TRY(backend->count_devices(&count, err));
    if (count == 0)
        return qd_fail(err, QD_NOT_FOUND, "no GPU is visible");
    QD_TRY(backend->name_device(turn % count, name, err));

    qd_device *opened = QD_NEW(qd_device);
    if (!opened || uv_mutex_init(&opened->lock) != 0) {
        qd_free(opened);
        return qd_fail_memory(err);
    }
    opened->backend = backend;
    opened->index = turn % count;
    snprintf(opened->name, sizeof opened->name, "%s (device %zu)", name, opened->index);
    *device = opened;
    return QD_OK;
}

void qd_device_close(qd_device *device)
{
    if (device)
        uv_mutex_destroy(&device->lock);
    qd_free(device);
}

const char *qd_device_kind(const qd_device *device)
{
    return device ? device->backend->kind : "cpu";
}

const char *qd_device_name(const qd_device *device)
{
    return device ? device->name : "cpu";
}

bool qd_device_is_usable(const qd_device *device)
{
    return device && !device->is_lost;
}

void qd_device_allow_cpu(qd_device *device)
{
    device->allows_cpu = true;
}

qd_status qd_device_give_way(qd_device *device, const qd_error *err)
{
    if (!device->allows_cpu)
        return qd_error_failure(err);
    bool is_newly_lost = err->status != QD_OUT_OF_MEMORY && !atomic_exchange(&device->is_lost, true);
    uv_mutex_lock(&device->lock);
    bool is_first = device->first_failure.status == QD_OK;
    if (is_first)
        device->first_failure = *err;
    uv_mutex_unlock(&device->lock);
    if (is_first || is_newly_lost)
        qd_log(QD_LOG_WARNING, "%s; the CPU takes over %s", err->message,
               is_newly_lost ? "from now on" : "what does not fit");
    return QD_OK;
}

const char *qd_device_why_it_gave_way(qd_device *device)
{
    if (!device)
        return NULL;
    uv_mutex_lock(&device->lock);
    bool has_failed = device->first_failure.status != QD_OK;
    uv_mutex_unlock(&device->lock);
    return has_failed ? device->first_failure.message : NULL;
}
