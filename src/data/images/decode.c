#include "data/images/decode.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "data/images/decoder.h"

/* A PNG with one bit a pixel, deflated as far as that goes. A JPEG takes at least a bit for 64 pixels. */
enum {
    MOST_PIXELS_PER_BYTE = 8 * 1032
};

/* Enough for any magic number or ending. */
enum {
    GLIMPSE_BYTES = 16
};

typedef struct format {
    const char *name;
    const char *magic; /* '?' stands for any byte. */
    size_t magic_bytes;
    qd_decoder *decode; /* NULL for one that is only named. */
    const char *ending;
} format;

#define MAGIC(text) text, sizeof(text) - 1

static const format formats[] = {
    {"JPEG", MAGIC("\xff\xd8\xff"), qd_decode_jpeg, "\xff\xd9"},
    {"PNG", MAGIC("\x89PNG"), qd_decode_png, "IEND\xae\x42\x60\x82"},
    {"WebP", MAGIC("RIFF????WEBP"), .decode = NULL},
    {"GIF", MAGIC("GIF8?a"), .decode = NULL},
    {"HEIC", MAGIC("????ftyphei"), .decode = NULL},
    {"HEIF", MAGIC("????ftypmif1"), .decode = NULL},
    {"AVIF", MAGIC("????ftypavi"), .decode = NULL},
    {"BMP", MAGIC("BM????\0\0\0\0"), .decode = NULL},
    {"TIFF", MAGIC("II*\0"), .decode = NULL},
    {"TIFF", MAGIC("MM\0*"), .decode = NULL},
    {"JPEG XL", MAGIC("\0\0\0\fJXL "), .decode = NULL},
    {"JPEG XL", MAGIC("\xff\n"), .decode = NULL},
    {"JPEG 2000", MAGIC("\0\0\0\fjP  "), .decode = NULL},
};

static const char *const suffixes[] = {".jpg", ".jpeg", ".png",  ".webp", ".gif", ".heic", ".avif",
                                       ".bmp", ".tif",  ".tiff", ".ppm",  ".pgm", ".jxl",  ".jp2"};

static bool has_magic(const format *candidate, const uint8_t *head, size_t bytes)
{
    for (size_t i = 0; i < candidate->magic_bytes; i++)
        if (i == bytes || (candidate->magic[i] != '?' && (uint8_t)candidate->magic[i] != head[i]))
            return false;
    return true;
}

static const format *format_of(const uint8_t *head, size_t bytes)
{
    for (size_t i = 0; i < QD_COUNT(formats); i++)
        if (has_magic(&formats[i], head, bytes))
            return &formats[i];
    return NULL;
}

bool qd_is_image(const uint8_t *head, size_t bytes)
{
    return format_of(head, bytes) != NULL;
}

bool qd_is_image_name(const char *name)
{
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < QD_COUNT(suffixes); i++)
        if (strcasecmp(suffix, suffixes[i]) == 0)
            return true;
    return false;
}

qd_status qd_decoding_begin(qd_decoding *decoding, qd_image_size size, int channels)
{
    QD_TRY(qd_picture_init(decoding->picture, size, channels, decoding->err));
    if ((uint64_t)size.height * (uint64_t)size.width / MOST_PIXELS_PER_BYTE > decoding->file->bytes)
        return qd_fail(decoding->err, QD_INVALID_DATA,
                       "its header claims %d x %d pixels, which %" PRIu64 " bytes cannot hold; replace or remove it",
                       size.height, size.width, decoding->file->bytes);
    return decoding->wants_pixels ? qd_picture_allocate(decoding->picture, decoding->err) : QD_OK;
}

void qd_decoding_blame_file(qd_decoding *decoding, const char *cause)
{
    qd_error_set(decoding->err, QD_INVALID_DATA, "it cannot be decoded (%s); replace or remove it", cause);
}

qd_status qd_image_check_format(const uint8_t *head, size_t bytes, qd_error *err)
{
    const format *found = format_of(head, bytes);
    if (!found)
        return qd_fail(err, QD_INVALID_DATA, "it is %s; replace or remove it",
                       bytes > 0 ? "neither a JPEG nor a PNG" : "empty");
    if (!found->decode)
        return qd_fail(err, QD_INVALID_DATA, "it is in the format %s; convert it to JPEG or PNG, or remove it",
                       found->name);
    return QD_OK;
}

static qd_status decode(qd_decoding *decoding, qd_error *err)
{
    const qd_region *file = decoding->file;
    uint8_t glimpse[GLIMPSE_BYTES];
    size_t bytes = QD_MIN(file->bytes, sizeof glimpse);
    QD_TRY(qd_region_read(file, 0, glimpse, bytes, err));
    QD_TRY(qd_image_check_format(glimpse, bytes, err));
    const format *found = format_of(glimpse, bytes);

    /* Only decoding tells a file that was cut short from one with more after its end, as phones write them. */
    QD_TRY(qd_region_read(file, file->bytes - bytes, glimpse, bytes, err));
    decoding->wants_pixels |= !memmem(glimpse, bytes, found->ending, strlen(found->ending));
    QD_TRY(found->decode(decoding));
    qd_picture_orient(decoding->picture, decoding->orientation);
    return QD_OK;
}

qd_status qd_image_decode(const qd_region *file, qd_picture *picture, qd_error *err)
{
    *picture = (qd_picture){0};
    return decode(&(qd_decoding){file, .wants_pixels = true, .err = err, .picture = picture}, err);
}

qd_status qd_image_measure(const qd_region *file, qd_image_size *size, qd_error *err)
{
    qd_picture picture = {0};
    qd_status status = decode(&(qd_decoding){file, .err = err, .picture = &picture}, err);
    *size = picture.size;
    qd_picture_deinit(&picture);
    return status;
}
