/* What the decoders share. A new format is one file that defines a qd_decoder, and a line in decode.c. */
#ifndef QD_DATA_IMAGES_DECODER_H
#define QD_DATA_IMAGES_DECODER_H

#include "archive/region.h"
#include "data/images/picture.h"

typedef struct qd_decoding {
    const qd_region *file;
    bool wants_pixels; /* If not, the decoder stops after the header. */
    qd_error *err;

    /* Set by the decoder. Its caller deinits the picture, even on failure. */
    qd_picture *picture; /* As it is stored, less any alpha. */
    int orientation;
} qd_decoding;

typedef qd_status qd_decoder(qd_decoding *decoding);

qd_decoder qd_decode_jpeg;
qd_decoder qd_decode_png;

/* For a decoder that has read its header: checks the size, and makes the picture, with memory if pixels are wanted. */
qd_status qd_decoding_begin(qd_decoding *decoding, qd_image_size size, int channels);

/* Records that the file is damaged, and why. */
void qd_decoding_blame_file(qd_decoding *decoding, const char *cause);

#endif
