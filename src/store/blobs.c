#include "store/blobs.h"

#include <unistd.h>

void qd_fetched_close(qd_fetched *file)
{
    if (file->path.text[0] && file->descriptor >= 0)
        close(file->descriptor);
    file->path.text[0] = '\0';
}
