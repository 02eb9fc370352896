#include "cli/remote/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int pending;

static void note(int number)
{
    pending = number;
}

static void defer(int number)
{
    struct sigaction before;
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(number, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESETHAND | SA_RESTART}, NULL);
}

void qd_interrupt_defer(void)
{
    defer(SIGINT);
    defer(SIGTERM);
}

bool qd_interrupt_is_pending(void)
{
    return pending != 0;
}

void qd_interrupt_deliver(void)
{
    if (pending) {
        fflush(stdout);
        raise(pending);
    }
}
