/* What the tests of blob stores and of their cache share: a fresh folder, and blobs that hold short texts. */
#ifndef QD_TESTS_UNIT_BLOBBING_H
#define QD_TESTS_UNIT_BLOBBING_H

#include "base/digest.h"
#include "base/file.h"
#include "store/blobs.h"
#include "testing.h"

static qd_local_path folder;
static qd_error err;

static inline void make_folder(void)
{
    const char *temporary = getenv("TMPDIR");
    assert_ok(qd_local_path_join(&folder, temporary ? temporary : "/tmp", "quantd-blobs-XXXXXX", &err));
    assert_non_null(mkdtemp(folder.text));
}

static inline qd_local_path inside(const char *name)
{
    qd_local_path path;
    assert_ok(qd_local_path_join(&path, folder.text, name, &err));
    return path;
}

static inline qd_blob model_of(const char *text)
{
    return (qd_blob){QD_MODEL_FILE, .id = qd_id_from(qd_digest_bytes(text, strlen(text)).hex)};
}

static inline qd_local_path scratch_file_of(const char *text)
{
    qd_local_path path = inside("scratch");
    assert_ok(qd_file_write(path.text, text, strlen(text), QD_NO_SYNC, &err));
    return path;
}

static inline bool holds(const qd_fetched *file, const char *text)
{
    char found[256] = "";
    return pread(file->descriptor, found, sizeof found - 1, 0) >= 0 && strcmp(found, text) == 0;
}

#endif
