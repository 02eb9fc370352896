#include "cli/bar.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"

enum {
    COLUMNS = 30
};

void qd_bar_draw(void *bar, const char *stage, double fraction)
{
    qd_bar *self = bar;
    int percent = (int)(100 * QD_CLAMP(fraction, 0, 1));
    if ((self->percent == percent && strcmp(self->stage, stage) == 0) || !isatty(STDERR_FILENO))
        return;
    self->percent = percent;
    snprintf(self->stage, sizeof self->stage, "%s", stage);
    char cells[COLUMNS + 1] = {0};
    for (int column = 0; column < COLUMNS; column++)
        cells[column] = column < COLUMNS * percent / 100 ? '#' : '.';
    fprintf(stderr, "\r%-8s [%s] %3d%%", self->stage, cells, percent);
}

void qd_bar_clear(qd_bar *bar)
{
    if (bar->stage[0])
        fputs("\r\033[K", stderr);
    *bar = (qd_bar){0};
}
