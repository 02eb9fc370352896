/* PNG, through libpng. It fails by a jump, so all that must be released lies outside the frames that it leaves. */
#include <png.h>

#include "base/memory.h"
#include "data/images/decoder.h"
#include "data/images/exif.h"

typedef struct reader {
    png_structp png;
    png_infop info;
    qd_decoding *decoding;
    uint64_t offset;
    bool lacked_memory; /* The library shrugs that off where it only costs a chunk, such as the orientation. */
} reader;

static png_voidp allocate(png_structp png, png_alloc_size_t bytes)
{
    reader *self = png_get_mem_ptr(png);
    void *memory = qd_alloc(bytes, 1);
    self->lacked_memory |= !memory;
    return memory;
}

static void release(png_structp png, png_voidp memory)
{
    (void)png;
    qd_free(memory);
}

static void on_error(png_structp png, png_const_charp message)
{
    qd_decoding_blame_file(png_get_error_ptr(png), message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep data, size_t bytes)
{
    reader *self = png_get_io_ptr(png);
    const qd_region *file = self->decoding->file;
    if (bytes > file->bytes - self->offset)
        png_error(png, "it is truncated");
    if (qd_region_read(file, self->offset, data, bytes, self->decoding->err) != QD_OK)
        png_longjmp(png, 1);
    self->offset += bytes;
}

/* Gamma and colour profiles are left alone, as the libraries that train models leave them. */
static void read_header(reader *self)
{
    png_set_read_fn(self->png, self, read_bytes);
    png_set_user_limits(self->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* Ours have the better message. */
    png_set_keep_unknown_chunks(self->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(self->png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(self->png, self->info);

    png_uint_32 exif_bytes;
    png_bytep exif;
    if (png_get_eXIf_1(self->png, self->info, &exif_bytes, &exif))
        self->decoding->orientation = qd_exif_orientation(exif, exif_bytes);
}

static void read_rows(reader *self, const qd_picture *picture)
{
    png_set_expand(self->png);
    png_set_strip_16(self->png);
    png_set_strip_alpha(self->png);
    int passes = png_set_interlace_handling(self->png);
    png_read_update_info(self->png, self->info);
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < picture->size.height; y++)
            png_read_row(self->png, qd_picture_at(picture, y, 0), NULL);
}

static qd_status read_image(reader *self)
{
    read_header(self);
    qd_image_size size = {(int)png_get_image_height(self->png, self->info),
                          (int)png_get_image_width(self->png, self->info)};
    bool has_colours = png_get_color_type(self->png, self->info) & PNG_COLOR_MASK_COLOR;
    QD_TRY(qd_decoding_begin(self->decoding, size, has_colours ? QD_RGB_CHANNELS : QD_GREY_CHANNELS));
    if (self->decoding->wants_pixels)
        read_rows(self, self->decoding->picture);
    return QD_OK;
}

static qd_status catch_jumps(reader *self)
{
    if (setjmp(png_jmpbuf(self->png)) != 0)
        return qd_error_failure(self->decoding->err);
    return read_image(self);
}

qd_status qd_decode_png(qd_decoding *decoding)
{
    reader self = {.decoding = decoding};
    self.png =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, decoding, on_error, ignore_warning, &self, allocate, release);
    self.info = png_create_info_struct(self.png);
    qd_status status = self.info ? catch_jumps(&self) : qd_fail_memory(decoding->err);
    png_destroy_read_struct(&self.png, &self.info, NULL);
    return self.lacked_memory ? qd_fail_memory(decoding->err) : status;
}
