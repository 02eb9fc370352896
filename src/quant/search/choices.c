/* This is a knapsack problem. A greedy answer is close to the best, and the harms are only estimates anyway. */
#include "quant/search/choices.h"

#include <math.h>

typedef struct move {
    qd_choices *layer; /* NULL for none. */
    size_t option;
    double merit;
} move;

static const qd_option *chosen(const qd_choices *layer)
{
    return &layer->options[layer->chosen];
}

qd_totals qd_choices_total(const qd_choices *layers, size_t count)
{
    qd_totals totals = {0};
    for (size_t i = 0; i < count; i++) {
        totals.cost.nanoseconds += chosen(&layers[i])->cost.nanoseconds;
        totals.cost.bytes += chosen(&layers[i])->cost.bytes;
        totals.price += chosen(&layers[i])->price;
        totals.harm += chosen(&layers[i])->harm;
    }
    return totals;
}

/* The merit of changing from one option to another, when the harm is `excess` too high; 0 or less rules it out. */
typedef double appraiser(const qd_option *from, const qd_option *to, double excess);

/* Relief beyond the excess is worth nothing, so that a dear step does not win on what is not needed. */
static double relief_for_price(const qd_option *from, const qd_option *to, double excess)
{
    return fmin(from->harm - to->harm, excess) / fmax(to->price - from->price, 1e-12);
}

static double saving_that_fits(const qd_option *from, const qd_option *to, double excess)
{
    return to->harm - from->harm <= -excess ? from->price - to->price : 0;
}

static bool make_best_move(qd_choices *layers, size_t count, appraiser *appraise, double allowed)
{
    double excess = qd_choices_total(layers, count).harm - allowed;
    move best = {0};
    for (qd_choices *layer = layers; layer < layers + count; layer++) {
        for (size_t option = 0; option < layer->count; option++) {
            double merit = appraise(chosen(layer), &layer->options[option], excess);
            if (merit > best.merit)
                best = (move){layer, option, merit};
        }
    }
    if (best.layer)
        best.layer->chosen = best.option;
    return best.layer != NULL;
}

void qd_choose_within(qd_choices *layers, size_t count, double allowed)
{
    for (qd_choices *layer = layers; layer < layers + count; layer++) {
        layer->chosen = 0;
        for (size_t option = 1; option < layer->count; option++)
            if (layer->options[option].price < chosen(layer)->price)
                layer->chosen = option;
    }
    while (make_best_move(layers, count, relief_for_price, allowed))
        continue;
    /* A large step late on may have made small early ones needless. */
    while (make_best_move(layers, count, saving_that_fits, allowed))
        continue;
}
