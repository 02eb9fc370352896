#include "data/images/geometry.h"

#include <math.h>

#include "base/numbers.h"

typedef struct edges {
    double shorter;
    double longer;
} edges;

static edges resize_as_torchvision(const qd_sizing *resize, edges source)
{
    edges wanted = {resize->shortest_edge, floor(resize->shortest_edge * source.longer / source.shorter)};
    if (resize->longest_edge == 0 || wanted.longer <= resize->longest_edge)
        return wanted;
    return (edges){floor(resize->longest_edge * wanted.shorter / wanted.longer), resize->longest_edge};
}

static edges resize_as_huggingface(const qd_sizing *resize, edges source)
{
    double shorter = resize->shortest_edge;
    if (resize->longest_edge > 0 && source.longer / source.shorter * shorter > resize->longest_edge)
        shorter = resize->longest_edge * source.shorter / source.longer;
    if (rint(shorter) == source.shorter)
        return source;
    return (edges){rint(shorter), floor(shorter * source.longer / source.shorter)};
}

static qd_status resize_by_edges(const qd_preprocess *settings, qd_image_size source, qd_image_size *resized,
                                 qd_error *err)
{
    edges before = {QD_MIN(source.height, source.width), QD_MAX(source.height, source.width)};
    edges after = settings->rounds_as_huggingface ? resize_as_huggingface(&settings->resize, before)
                                                  : resize_as_torchvision(&settings->resize, before);
    if (after.shorter < 1 || after.longer > QD_MOST_SIDE)
        return qd_fail(err, QD_INVALID_DATA, "at %d x %d pixels, it is too thin to be resized; remove it",
                       source.height, source.width);
    *resized = source.width <= source.height ? (qd_image_size){(int)after.longer, (int)after.shorter}
                                             : (qd_image_size){(int)after.shorter, (int)after.longer};
    return QD_OK;
}

/* Negative if the crop is the larger. Of an odd margin, torchvision takes the half that is even. */
static int centre(const qd_preprocess *settings, int length, int cropped)
{
    int margin = length - cropped;
    return margin < 0 || settings->rounds_as_huggingface ? margin / 2 : (int)rint(margin / 2.0);
}

qd_status qd_choose_window(const qd_preprocess *settings, qd_image_size source, qd_image_window *window, qd_error *err)
{
    qd_image_size resized = settings->resize.exact.height > 0 ? settings->resize.exact : source;
    if (settings->resize.shortest_edge > 0)
        QD_TRY(resize_by_edges(settings, source, &resized, err));
    qd_image_size size = settings->crop.exact.height > 0 ? settings->crop.exact : resized;
    *window = (qd_image_window){
        .resized = resized,
        .top = centre(settings, resized.height, size.height),
        .left = centre(settings, resized.width, size.width),
        .size = size,
    };
    return QD_OK;
}
