#include "data/foreign.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/numbers.h"
#include "data/safetensors.h"

#define SAVE "numpy.savez(file, INPUT_NAME=samples)"
#define TORCH                                                                                   \
    "from torch.save, which makes a pickle, and those are never loaded; use numpy.savez(file, " \
    "INPUT_NAME=tensor.numpy()) or safetensors.torch.save_file"
#define PICKLE "a Python pickle, and those are never loaded; load it in Python, and use " SAVE
#define SPREADSHEET "a spreadsheet (Excel or OpenDocument); save the sheet as CSV"
#define TABLE "; read it with pandas, and use to_csv(file, index=False) or " SAVE
#define REPACK "; unpack it, or pack it as a tar, tar.gz or zip"

typedef struct sign {
    const char *mark;
    const char *description; /* To follow "the file is". */
} sign;

static const sign magic_numbers[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the real one with 'git lfs pull'"},
    {"\x80\x02\x8a\x0a", TORCH},
    {"\x80\x02", PICKLE},
    {"\x80\x03", PICKLE},
    {"\x80\x04", PICKLE},
    {"\x80\x05", PICKLE},
    {"PAR1\x15", "in the Parquet format" TABLE},
    {"ARROW1", "in the Arrow (Feather) format" TABLE},
    {"\x89HDF", "in the HDF5 format; read it with h5py, and use " SAVE},
    {"MATLAB 5.0 MAT", "from MATLAB; read it with scipy.io.loadmat, and use " SAVE},
    {"MATLAB 7.3 MAT", "from MATLAB; read it with h5py, and use " SAVE},
    {"\xd0\xcf\x11\xe0", SPREADSHEET},
    {"\xfd\x37zXZ", "compressed with xz" REPACK},
    {"BZh91AY&SY", "compressed with bzip2" REPACK},
    {"\x28\xb5\x2f\xfd", "compressed with zstd" REPACK},
    {"7z\xbc\xaf", "a 7z archive" REPACK},
    {"Rar!\x1a", "a RAR archive" REPACK},
};

/* Some formats are zips, and show in the name of their first member. */
static const sign first_members[] = {
    {"*/data.pkl", TORCH},      {"\\[Content_Types].xml", SPREADSHEET}, {"docProps/*.xml", SPREADSHEET},
    {"xl/*.xml*", SPREADSHEET}, {"_rels/.rels", SPREADSHEET},           {"mimetype", SPREADSHEET},
};

static const char *describe_zip(const qd_head *head)
{
    enum {
        NAME_LENGTH_OFFSET = 26,
        NAME_OFFSET = 30,
    };
    char name[NAME_MAX];
    int name_bytes = (int)qd_zip_number(head->data + NAME_LENGTH_OFFSET, 2);
    snprintf(name, sizeof name, "%.*s", QD_MIN(name_bytes, NAME_MAX - 1), (const char *)head->data + NAME_OFFSET);
    for (size_t i = 0; i < QD_COUNT(first_members); i++)
        if (fnmatch(first_members[i].mark, name, 0) == 0)
            return first_members[i].description;
    return NULL;
}

/* A record starts with its length, and then a rotated and offset CRC-32C of that. */
static bool is_tfrecord(const qd_head *head)
{
    const size_t length_bytes = 8;
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * length_bytes; bit++) {
        bool carries = (crc ^ (uint32_t)(head->data[bit / 8] >> bit % 8)) & 1;
        crc = crc >> 1 ^ (carries ? 0x82f63b78 : 0);
    }
    crc = ~crc;
    return (uint32_t)((crc >> 15 | crc << 17) + 0xa282ead8) == qd_zip_number(head->data + length_bytes, 4);
}

/* Its IR version, and then its producer or its graph. */
static bool is_model(const qd_head *head)
{
    return head->data[0] == 0x08 && head->data[1] < 0x80 && (head->data[2] == 0x12 || head->data[2] == 0x3a);
}

static const char *describe(const qd_head *head)
{
    /* These two formats start with a length, which may look like any magic number. */
    if (qd_format_safetensors.recognises(head))
        return NULL;
    if (is_tfrecord(head))
        return "in the TFRecord format; parse its examples with TensorFlow, and use " SAVE;
    if (qd_zip_number(head->data, 4) == QD_ZIP_LOCAL_SIGNATURE)
        return describe_zip(head);
    for (size_t i = 0; i < QD_COUNT(magic_numbers); i++)
        if (qd_head_starts_with(head, magic_numbers[i].mark))
            return magic_numbers[i].description;
    return is_model(head) ? "an ONNX model, where samples of its inputs are needed" : NULL;
}

qd_status qd_refuse_foreign(const qd_head *head, qd_error *err)
{
    const char *description = describe(head);
    return description ? qd_fail(err, QD_INVALID_DATA, "the file is %s", description) : QD_OK;
}
