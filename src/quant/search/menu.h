/* The precisions that each layer could have, with their prices and harms. */
#ifndef QD_QUANT_SEARCH_MENU_H
#define QD_QUANT_SEARCH_MENU_H

#include "quant/search/choices.h"
#include "quant/search/harm.h"

/* Both arrays have an item for each layer of the plan. */
typedef struct qd_menu {
    const qd_search *search;
    qd_choices *layers;
    qd_layer_measure *measures; /* The last that were taken. */
    size_t count;
} qd_menu;

/* Lists the options and prices them. Deinit the menu even on failure. */
qd_status qd_menu_init(qd_menu *menu, const qd_search *search, qd_error *err);
void qd_menu_deinit(qd_menu *menu);

/* Finds every option's harm. A layer's first is measured at the outputs; its others are in proportion to their noise.
 */
qd_status qd_menu_weigh(qd_menu *menu, const qd_concern *concerns, qd_error *err);

/* Writes into the plan a cheap choice whose harm is at most `allowance`. */
qd_totals qd_menu_choose(qd_menu *menu, double allowance);

#endif
