#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/allowance.h"

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the sanitizers choose the names. */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:quarantine_size_mb=16:malloc_context_size=8";
}

const char *__ubsan_default_options(void)
{
    return "halt_on_error=1:print_stacktrace=1";
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static qd_account *account;
    const qd_account_terms terms = {.most_bytes = fuzz_memory_bytes, .name = "memory", .refusal = QD_TOO_LARGE};
    qd_error err;
    fuzz_require(account || qd_account_create(terms, &account, &err) == QD_OK, "there is an account");

    qd_allowance allowance = {.account = account, .seconds = 0.1, .loop_trips = 20};
    qd_allowance_begin(&allowance);
    fuzz_target(data, bytes);
    qd_allowance_end(&allowance, QD_OK, &err);
    return 0;
}

void fuzz_refute(const char *claim)
{
    fprintf(stderr, "ERROR: it is not so that %s\n", claim);
    abort();
}

bool fuzz_passed(qd_status status, const qd_error *err)
{
    if (status == QD_OK)
        return true;
    fuzz_require(status == err->status && err->message[0], "a failure is recorded");
    if (status == QD_INTERNAL)
        fprintf(stderr, "%s\n", err->message);
    fuzz_require(status != QD_INTERNAL, "bad input is refused as such");
    return false;
}

const char *fuzz_file(const uint8_t *data, size_t bytes)
{
    static int descriptor = -1;
    static char path[32];
    if (descriptor < 0) {
        descriptor = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    fuzz_require(ftruncate(descriptor, (off_t)bytes) == 0 && pwrite(descriptor, data, bytes, 0) == (ssize_t)bytes,
                 "the input can be put in a file");
    return path;
}

void fuzz_touch(const void *data, size_t bytes)
{
    const volatile uint8_t *start = data;
    if (bytes > 0)
        (void)(start[0] + start[bytes - 1]);
}
