#include "quant/workshop.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/json.h"

void qd_begin_stage(qd_workshop *shop, const char *stage, double end)
{
    shop->stage = stage;
    shop->reached = shop->stage_end;
    shop->stage_end = end;
    qd_begin_part(shop, 1);
}

void qd_begin_part(qd_workshop *shop, double share)
{
    shop->part_begin = shop->reached;
    shop->part_end = shop->stage_end - (1 - share) * (shop->stage_end - shop->reached);
    qd_stage_progress(shop, 0, 1);
}

void qd_stage_progress(qd_workshop *shop, size_t done, size_t total)
{
    double left = (double)(total - done) / (double)total;
    shop->reached = fmax(shop->reached, shop->part_end - left * (shop->part_end - shop->part_begin));
    if (shop->progress)
        shop->progress(shop->progress_context, shop->stage, shop->reached);
}

void qd_warn(qd_workshop *shop, const char *format, ...)
{
    char text[QD_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    json_t *warning = qd_json_text(text);
    for (size_t i = 0; i < json_array_size(shop->warnings); i++) {
        if (json_equal(json_array_get(shop->warnings, i), warning)) {
            json_decref(warning);
            return;
        }
    }
    if (json_array_append_new(shop->warnings, warning) != 0)
        shop->lost_warning = true;
}
