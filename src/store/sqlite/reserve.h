/* Room that is set aside on a database's disk, as the file DATABASE-reserve. Even to delete a record, SQLite must
 * write, so without this a full disk could never be emptied. Not safe from two threads at once. */
#ifndef QD_STORE_SQLITE_RESERVE_H
#define QD_STORE_SQLITE_RESERVE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
    QD_TRANSACTION_BYTES = 256 * 1024 /* Several times what it takes to end or delete a job. */
};

typedef struct qd_disk_reserve {
    int descriptor; /* -1 if it is not open. */
    int64_t bytes;
    int64_t full_bytes;
} qd_disk_reserve;

/* It must be closed even if this fails. */
qd_status qd_disk_reserve_open(qd_disk_reserve *reserve, const char *database, qd_error *err);
void qd_disk_reserve_close(qd_disk_reserve *reserve);

/* Whether the disk lacks the room for a transaction. */
bool qd_disk_reserve_is_needed(const qd_disk_reserve *reserve);

/* Gives the disk a transaction's room, while there is any left. */
void qd_disk_reserve_spend(qd_disk_reserve *reserve);

/* Takes back what was spent. False unless the disk has room for that and for a transaction. */
bool qd_disk_reserve_fill(qd_disk_reserve *reserve);

#endif
