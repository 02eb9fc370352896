/* JPEG, through libjpeg-turbo. It fails by a jump, so all that must be released lies outside the frames that it leaves.
 */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>
/* This one needs the one above. */
#include <jerror.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "data/images/decoder.h"
#include "data/images/exif.h"

enum {
    PIECE_BYTES = 8192,
    INKS = 4,
    /* Encoders write about ten, and each costs a pass over the image however short it is. */
    MOST_SCANS = 100,
};

static const char exif_mark[] = "Exif\0";

typedef struct reader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    qd_decoding *decoding;
    qd_charge charge; /* For what the library allocates. */
    uint8_t *bytes;   /* A segment of EXIF data, and later a row of inks. */
    uint64_t offset;  /* Of the next piece. */
    uint8_t piece[PIECE_BYTES];
} reader;

/* Failing */

_Noreturn static void give_up(reader *self)
{
    longjmp(self->escape, 1);
}

_Noreturn static void blame_file(reader *self, const char *cause)
{
    qd_decoding_blame_file(self->decoding, cause);
    give_up(self);
}

_Noreturn static void blame_memory(reader *self)
{
    (void)qd_fail_memory(self->decoding->err);
    give_up(self);
}

static void on_error(j_common_ptr jpeg)
{
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        blame_memory(jpeg->client_data);
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    blame_file(jpeg->client_data, message);
}

/* After these warnings the library would make pixels up. The others are about oddities that do no harm. */
static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg)
{
    reader *self = jpeg->client_data;
    if (self->jpeg.input_scan_number > MOST_SCANS)
        blame_file(self, "it has absurdly many scans");
}

/* The source of bytes */

static void do_nothing(j_decompress_ptr jpeg)
{
    (void)jpeg;
}

static boolean read_piece(j_decompress_ptr jpeg)
{
    reader *self = jpeg->client_data;
    const qd_region *file = self->decoding->file;
    if (self->offset >= file->bytes)
        blame_file(self, "it is truncated");
    size_t bytes = QD_MIN(file->bytes - self->offset, sizeof self->piece);
    if (qd_region_read(file, self->offset, self->piece, bytes, self->decoding->err) != QD_OK)
        give_up(self);
    self->offset += bytes;
    self->source.next_input_byte = self->piece;
    self->source.bytes_in_buffer = bytes;
    return TRUE;
}

static void skip_bytes(j_decompress_ptr jpeg, long count)
{
    reader *self = jpeg->client_data;
    size_t bytes = (size_t)QD_MAX(count, 0);
    size_t at_hand = QD_MIN(bytes, self->source.bytes_in_buffer);
    self->source.next_input_byte += at_hand;
    self->source.bytes_in_buffer -= at_hand;
    self->offset += bytes - at_hand;
}

static uint8_t next_byte(reader *self)
{
    if (self->source.bytes_in_buffer == 0)
        read_piece(&self->jpeg);
    self->source.bytes_in_buffer--;
    return *self->source.next_input_byte++;
}

static void renew_bytes(reader *self, size_t count)
{
    qd_free(self->bytes);
    self->bytes = qd_alloc(count, 1);
    if (!self->bytes)
        blame_memory(self);
}

/* The library could keep these segments for us, but then it would keep any number of them. */
static boolean read_app1(j_decompress_ptr jpeg)
{
    reader *self = jpeg->client_data;
    size_t length = (size_t)next_byte(self) << 8;
    length |= next_byte(self);
    size_t bytes = length - QD_MIN(length, sizeof(uint16_t));
    renew_bytes(self, bytes);
    for (size_t i = 0; i < bytes; i++)
        self->bytes[i] = next_byte(self);

    /* One that comes between scans is too late, since the size has been told. */
    bool is_wanted = self->decoding->orientation == 0 && jpeg->input_scan_number == 0;
    if (is_wanted && bytes > sizeof exif_mark && memcmp(self->bytes, exif_mark, sizeof exif_mark) == 0)
        self->decoding->orientation = qd_exif_orientation(self->bytes + sizeof exif_mark, bytes - sizeof exif_mark);
    return TRUE;
}

static void start(reader *self)
{
    self->jpeg.err = jpeg_std_error(&self->errors);
    self->errors.error_exit = on_error;
    self->errors.emit_message = on_message;
    self->jpeg.client_data = self;
    jpeg_create_decompress(&self->jpeg);

    self->source = (struct jpeg_source_mgr){
        .init_source = do_nothing,
        .fill_input_buffer = read_piece,
        .skip_input_data = skip_bytes,
        .resync_to_restart = jpeg_resync_to_restart,
        .term_source = do_nothing,
    };
    self->jpeg.src = &self->source;
    self->progress.progress_monitor = on_progress;
    self->jpeg.progress = &self->progress;
    jpeg_set_marker_processor(&self->jpeg, JPEG_APP0 + 1, read_app1);
}

/* Decoding */

/* The library takes no allocator. It holds a few rows or, where there are several scans, every coefficient. */
static qd_status charge_for_coefficients(reader *self)
{
    if (!jpeg_has_multiple_scans(&self->jpeg))
        return QD_OK;
    size_t bytes = 0;
    for (int i = 0; i < self->jpeg.num_components; i++)
        bytes += sizeof(JBLOCK) * self->jpeg.comp_info[i].width_in_blocks * self->jpeg.comp_info[i].height_in_blocks;
    qd_charge charge;
    if (!qd_allowance_charge(bytes, &charge))
        return qd_fail_memory(self->decoding->err);
    self->charge = charge;
    return QD_OK;
}

/* Inks are stored inverted, as Adobe's programs began to do, so each is the share of light that it lets through. */
static void mix_inks(const uint8_t *inks, int width, uint8_t *colours)
{
    for (int x = 0; x < width; x++, inks += INKS)
        for (int colour = 0; colour < QD_RGB_CHANNELS; colour++)
            *colours++ = (uint8_t)((inks[colour] * inks[INKS - 1] + UINT8_MAX / 2) / UINT8_MAX);
}

static void read_rows(reader *self, const qd_picture *picture)
{
    bool has_inks = self->jpeg.out_color_space == JCS_CMYK;
    if (has_inks)
        renew_bytes(self, (size_t)picture->size.width * INKS);
    jpeg_start_decompress(&self->jpeg);
    for (int y = 0; y < picture->size.height; y++) {
        uint8_t *row = qd_picture_at(picture, y, 0);
        jpeg_read_scanlines(&self->jpeg, has_inks ? &self->bytes : &row, 1);
        if (has_inks)
            mix_inks(self->bytes, picture->size.width, row);
    }
}

static qd_status read_image(reader *self)
{
    start(self);
    jpeg_read_header(&self->jpeg, TRUE);
    if (self->jpeg.out_color_space == JCS_UNKNOWN)
        blame_file(self, "its colours are neither grey, RGB nor CMYK");
    qd_image_size size = {(int)self->jpeg.image_height, (int)self->jpeg.image_width};
    QD_TRY(
        qd_decoding_begin(self->decoding, size, self->jpeg.num_components == 1 ? QD_GREY_CHANNELS : QD_RGB_CHANNELS));
    if (!self->decoding->wants_pixels)
        return QD_OK;
    QD_TRY(charge_for_coefficients(self));
    read_rows(self, self->decoding->picture);
    return QD_OK;
}

static qd_status catch_jumps(reader *self)
{
    if (setjmp(self->escape) != 0)
        return qd_error_failure(self->decoding->err);
    return read_image(self);
}

qd_status qd_decode_jpeg(qd_decoding *decoding)
{
    reader *self = QD_NEW(reader);
    if (!self)
        return qd_fail_memory(decoding->err);
    self->decoding = decoding;
    qd_status status = catch_jumps(self);
    jpeg_destroy_decompress(&self->jpeg);
    qd_charge_refund(self->charge);
    qd_free(self->bytes);
    qd_free(self);
    return status;
}
