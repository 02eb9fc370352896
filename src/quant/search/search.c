#include "quant/search/search.h"

#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/numbers.h"
#include "quant/ranges/calibrate.h"
#include "quant/search/menu.h"
#include "quant/search/trial.h"

enum {
    MOST_TRIALS = 8,
    SMALL_BYTES = 1 << 20,
};

typedef struct bet {
    double aim;     /* How far into the budget. */
    double retreat; /* While no plan has passed, each further failure scales the harm by this. */
    double saving;  /* The share of the price that it must promise to save. */
} bet;

/* A trial that just misses is wasted. But where one layer decides much of the price, even a long shot is worth it. */
static const bet bets[] = {{0.92, 0.7, 0.015}, {1.2, 1, 0.1}};

/* A plan that was tried, by the harm that was expected of it. */
typedef struct point {
    double harm;
    double excess;
    double price;
} point;

typedef struct searcher {
    const qd_search *search;
    qd_menu menu;
    qd_reference reference;
    json_t *trials;
    point failed; /* The least harmful plan that would not do. */
    point passed; /* The cheapest that would; at first the least harmful of all, which is the answer if none does. */
    size_t failures;
    bool is_cut_short;
} searcher;

static json_t *count_precisions(const qd_plan *plan)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < plan->layers.count; i++) {
        const char *name = qd_layer_precision_name(&plan->layers.items[i]);
        counts = qd_json_with_member(counts, name, json_integer(json_integer_value(json_object_get(counts, name)) + 1));
    }
    return counts;
}

static json_t *describe_trial(const searcher *self, const qd_trial *trial, const qd_totals *totals)
{
    const qd_judge *judge = self->search->judge;
    return json_pack("{so sI so sI so sb}", "layers", count_precisions(self->search->plan), "weight_bytes",
                     (json_int_t)totals->cost.bytes, "latency_ms", qd_json_number(trial->latency_ms), "samples",
                     (json_int_t)judge->samples, "values", qd_judge_values(judge), "accepted", trial->excess <= 1);
}

static qd_status try_chosen(searcher *self, const qd_totals *totals, point *tried, qd_error *err)
{
    qd_trial trial;
    qd_begin_part(self->search->shop, 0.3);
    QD_TRY(qd_try_plan(self->search, &self->reference, &trial, err));
    *tried = (point){totals->harm, trial.excess, totals->price};
    self->trials = qd_json_appended(self->trials, describe_trial(self, &trial, totals));
    return self->trials ? QD_OK : qd_fail_memory(err);
}

/* Error grows about in proportion to harm. Where it has not, or the figures say nothing, the gap is cut by ratio. */
static double allowance_for(const searcher *self, const bet *stake)
{
    point low = self->passed;
    point high = self->failed;
    double share = (stake->aim - low.excess) / (high.excess - low.excess);
    if (low.harm == 0)
        return high.harm * QD_CLAMP(share, 1.0 / 64, 0.95) * pow(stake->retreat, (double)self->failures - 1);
    if (low.excess == 0 || !isfinite(high.excess))
        return sqrt(low.harm * high.harm);
    return low.harm + fmin(share, 0.8) * (high.harm - low.harm);
}

/* Plans the next trial. Returns false if none is worth making. */
static bool choose_next(searcher *self, double *allowance, qd_totals *totals)
{
    for (size_t i = 0; i < QD_COUNT(bets); i++) {
        *allowance = allowance_for(self, &bets[i]);
        *totals = qd_menu_choose(&self->menu, *allowance);
        if (totals->price <= (1 - bets[i].saving) * self->passed.price)
            return true;
    }
    return false;
}

static bool is_out_of_time(const qd_search *search)
{
    return qd_clock_ms() >= search->deadline_ms;
}

/* Leaves in `*allowance` the one that gives the answer. */
static qd_status narrow_down(searcher *self, double *allowance, qd_error *err)
{
    *allowance = 0;
    self->passed = (point){.price = qd_menu_choose(&self->menu, 0).price};
    double next;
    qd_totals totals;
    while (json_array_size(self->trials) < MOST_TRIALS && choose_next(self, &next, &totals)) {
        if (is_out_of_time(self->search)) {
            self->is_cut_short = true;
            /* With nothing proven, a cautious guess is more use than the float model. Verifying will tell. */
            *allowance = *allowance > 0 ? *allowance : next / 2;
            break;
        }
        point tried;
        QD_TRY(try_chosen(self, &totals, &tried, err));
        self->failures += tried.excess > 1;
        *(tried.excess > 1 ? &self->failed : &self->passed) = tried;
        *allowance = tried.excess > 1 ? *allowance : next;
    }
    return QD_OK;
}

/* A limit counts for more the further it is exceeded. */
static void find_concerns(const qd_search *search, qd_concern *concerns)
{
    for (size_t output = 0; output < search->judge->output_count; output++) {
        for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++) {
            double *concern = qd_metric_needs_scores(metric) ? &concerns[output].divergence : &concerns[output].noise;
            *concern = fmax(*concern, fmin(qd_excess_of(search, output, metric), 1e6));
        }
    }
}

static qd_status weigh_harms(searcher *self, qd_error *err)
{
    qd_concern *concerns = QD_NEW_ARRAY(qd_concern, self->search->judge->output_count);
    if (!concerns)
        return qd_fail_memory(err);
    find_concerns(self->search, concerns);
    qd_status status = qd_menu_weigh(&self->menu, concerns, err);
    qd_free(concerns);
    return status;
}

static qd_status settle(searcher *self, qd_error *err)
{
    const qd_search *search = self->search;
    QD_TRY(qd_menu_init(&self->menu, search, err));
    qd_totals cheapest = qd_menu_choose(&self->menu, INFINITY);
    /* Kept outputs grow with the number of samples, so they must stay a small part of the peak. */
    self->reference.most_bytes = SMALL_BYTES + (size_t)cheapest.cost.bytes;
    QD_TRY(try_chosen(self, &cheapest, &self->failed, err));
    if (self->failed.excess <= 1)
        return QD_OK;

    qd_reference_rest(&self->reference);
    QD_TRY(weigh_harms(self, err));
    self->is_cut_short = is_out_of_time(search); /* Then the harms come from fewer feeds. */
    self->failed.harm = qd_menu_choose(&self->menu, INFINITY).harm;
    self->failures = 1;
    double allowance;
    QD_TRY(narrow_down(self, &allowance, err));
    qd_menu_choose(&self->menu, allowance);
    if (self->is_cut_short)
        qd_warn(search->shop, "the search was cut short; raise time_limit_s, and it may find a better plan");
    return qd_calibrate(search->shop, search->model, &search->samples, search->config, search->plan, search->placement,
                        err);
}

qd_status qd_search_plan(const qd_search *search, json_t **account, qd_error *err)
{
    searcher self = {.search = search, .trials = json_array()};
    qd_status status = settle(&self, err);
    if (status == QD_OK) {
        *account = json_pack("{sb sO}", "cut_short", self.is_cut_short, "trials", self.trials);
        status = *account ? QD_OK : qd_fail_memory(err);
    }
    json_decref(self.trials);
    qd_reference_deinit(&self.reference);
    qd_menu_deinit(&self.menu);
    return status;
}
