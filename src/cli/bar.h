/* A progress bar on standard error, if that is a terminal. Zero one to start it. */
#ifndef QD_CLI_BAR_H
#define QD_CLI_BAR_H

typedef struct qd_bar {
    char stage[16]; /* Empty while nothing is drawn. */
    int percent;
} qd_bar;

/* A qd_progress, whose context is the bar. */
void qd_bar_draw(void *bar, const char *stage, double fraction);

/* Makes way for other text. */
void qd_bar_clear(qd_bar *bar);

#endif
