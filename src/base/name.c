#include "base/name.h"

#include <string.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

bool qd_is_digest(const char *text)
{
    return strlen(text) == 64 && strspn(text, "0123456789abcdefABCDEF") == 64;
}

qd_status qd_name_check(const char *name, qd_status status, qd_error *err)
{
    size_t length = strlen(name);
    if (length > QD_MAX_NAME_BYTES)
        return qd_fail(err, status, "a name may have at most %d characters", QD_MAX_NAME_BYTES);
    if (strspn(name, ALPHANUMERIC) == 0 || strspn(name, ALPHANUMERIC "._-") != length)
        return qd_fail(err, status,
                       "'%s' is not a valid name: start with a letter or digit, and use only those, '.', '_' and '-'",
                       name);
    if (qd_is_digest(name))
        return qd_fail(err, status, "'%s' is not a valid name: 64 hex digits would be taken for an id", name);
    return QD_OK;
}
