/* The console's files, as api/console/embed.sh builds them into the executable. */
#ifndef QD_API_RESOURCES_CONSOLE_H
#define QD_API_RESOURCES_CONSOLE_H

#include <stddef.h>

typedef struct qd_console_file {
    const char *name;
    const unsigned char *content;
    size_t bytes;
} qd_console_file;

/* It ends with an entry that has no name. */
extern const qd_console_file qd_console_files[];

#endif
