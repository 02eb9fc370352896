#include "kernels/qgemm/pairing.h"

#include <string.h>

enum {
    LANE = QD_SHUFFLE_LANE_BYTES,
    /* A search that has not ended by then is nearly always a hopeless one. */
    MOST_TRIES = 64,
};

/* A search for a perfect matching among the rows of half a slab. Sets of rows are bit masks. */
typedef struct search {
    unsigned partners[LANE]; /* The rows that each row is safe with. */
    uint8_t *order;
    int tries;
} search;

static bool is_safe_pair(const int8_t *first, const int8_t *second)
{
    uint16_t worst = 0;
    for (size_t column = 0; column < QD_PANEL_COLUMNS; column++) {
        uint16_t shifted = (uint16_t)(first[column] + second[column] + QD_SAFE_PAIR_SUM);
        worst |= (uint16_t)(shifted > 2 * QD_SAFE_PAIR_SUM);
    }
    return !worst;
}

bool qd_slab_is_safe(const qd_slab *slab)
{
    for (size_t row = 0; row < QD_SHUFFLE_BYTES; row += 2)
        if (!is_safe_pair(slab->weights[row], slab->weights[row + 1]))
            return false;
    return true;
}

static unsigned most_constrained(const search *state, unsigned unpaired)
{
    unsigned best = 0;
    int fewest = LANE + 1;
    for (unsigned rows = unpaired; rows; rows &= rows - 1) {
        unsigned row = (unsigned)__builtin_ctz(rows);
        int choices = __builtin_popcount(state->partners[row] & unpaired);
        if (choices < fewest) {
            fewest = choices;
            best = row;
        }
    }
    return best;
}

static bool pair_up(search *state, unsigned unpaired, size_t placed)
{
    if (!unpaired)
        return true;
    unsigned row = most_constrained(state, unpaired);
    for (unsigned choices = state->partners[row] & unpaired; choices && state->tries > 0; choices &= choices - 1) {
        unsigned partner = (unsigned)__builtin_ctz(choices);
        state->order[placed] = (uint8_t)row;
        state->order[placed + 1] = (uint8_t)partner;
        state->tries--;
        if (pair_up(state, unpaired & ~(1U << row | 1U << partner), placed + 2))
            return true;
    }
    return false;
}

static bool find_order(const qd_slab *slab, size_t first_row, qd_shuffle *shuffle)
{
    search state = {.order = shuffle->order + first_row, .tries = MOST_TRIES};
    for (unsigned row = 0; row < LANE; row++) {
        for (unsigned other = 0; other < row; other++) {
            unsigned safe = is_safe_pair(slab->weights[first_row + row], slab->weights[first_row + other]);
            state.partners[row] |= safe << other;
            state.partners[other] |= safe << row;
        }
    }
    return pair_up(&state, (1U << LANE) - 1, 0);
}

static void reorder(const qd_slab *slab, const qd_shuffle *shuffle, qd_slab *reordered)
{
    for (size_t row = 0; row < QD_SHUFFLE_BYTES; row++)
        memcpy(reordered->weights[row], slab->weights[row / LANE * LANE + shuffle->order[row]], QD_PANEL_COLUMNS);
}

size_t qd_slab_make_pairs(const qd_slab *slab, qd_slab safe[2], qd_shuffle shuffles[2])
{
    if (find_order(slab, 0, &shuffles[0]) && find_order(slab, LANE, &shuffles[0])) {
        reorder(slab, &shuffles[0], &safe[0]);
        return 1;
    }
    memset(safe, 0, 2 * sizeof *safe);
    for (size_t row = 0; row < QD_SHUFFLE_BYTES; row++) {
        memcpy(safe[row % 2].weights[row], slab->weights[row], QD_PANEL_COLUMNS);
        shuffles[0].order[row] = (uint8_t)(row % LANE);
        shuffles[1].order[row] = (uint8_t)(row % LANE);
    }
    return 2;
}

/* A search for quads among the rows of half a slab. Each row is kept as its positive parts, then its negative ones. */
typedef struct quad_search {
    uint16_t parts[LANE][2 * QD_PANEL_COLUMNS];
    uint8_t *order;
} quad_search;

/* The places in a quad differ in bits 0 and 2, so it goes by the place that has neither. */
static size_t quad_of(size_t place)
{
    return place & ~(size_t)5;
}

static bool is_safe_quad(const quad_search *state, size_t place)
{
    const uint8_t *rows = state->order + quad_of(place);
    const uint16_t *a = state->parts[rows[0]];
    const uint16_t *b = state->parts[rows[1]];
    const uint16_t *c = state->parts[rows[4]];
    const uint16_t *d = state->parts[rows[5]];
    int16_t largest = 0;
    for (size_t i = 0; i < (size_t)2 * QD_PANEL_COLUMNS; i++) {
        int16_t sum = (int16_t)(a[i] + b[i] + c[i] + d[i]);
        largest = (int16_t)(sum > largest ? sum : largest);
    }
    return largest <= QD_SAFE_PAIR_SUM;
}

static void swap_places(const quad_search *state, size_t first, size_t second)
{
    uint8_t row = state->order[first];
    state->order[first] = state->order[second];
    state->order[second] = row;
}

/* Trades one row with another quad so that this one is safe, and so is that one unless its turn is still to come. */
static bool mend_quad(const quad_search *state, size_t quad)
{
    for (size_t place = quad; place < LANE; place++) {
        for (size_t other = 0; quad_of(place) == quad && other < LANE; other++) {
            if (quad_of(other) == quad)
                continue;
            swap_places(state, place, other);
            if (is_safe_quad(state, quad) && (quad_of(other) > quad || is_safe_quad(state, other)))
                return true;
            swap_places(state, place, other);
        }
    }
    return false;
}

/* Starts from the rows taken in steps of `stride`, which is odd. */
static bool mend_quads(const quad_search *state, size_t stride)
{
    for (size_t place = 0; place < LANE; place++)
        state->order[place] = (uint8_t)(place * stride % LANE);
    for (size_t place = 0; place < LANE; place++)
        if (quad_of(place) == place && !is_safe_quad(state, place) && !mend_quad(state, place))
            return false;
    return true;
}

static bool find_quads(const qd_slab *slab, size_t first_row, qd_shuffle *shuffle)
{
    quad_search state;
    state.order = shuffle->order + first_row;
    for (size_t row = 0; row < LANE; row++) {
        const int8_t *weights = slab->weights[first_row + row];
        for (size_t column = 0; column < QD_PANEL_COLUMNS; column++) {
            state.parts[row][column] = (uint16_t)(weights[column] > 0 ? weights[column] : 0);
            state.parts[row][QD_PANEL_COLUMNS + column] = (uint16_t)(weights[column] < 0 ? -weights[column] : 0);
        }
    }
    for (size_t stride = 1; stride < LANE; stride += 2)
        if (mend_quads(&state, stride))
            return true;
    return false;
}

bool qd_slab_make_quads(const qd_slab *slab, qd_slab *safe, qd_shuffle *shuffle)
{
    if (!find_quads(slab, 0, shuffle) || !find_quads(slab, LANE, shuffle))
        return false;
    reorder(slab, shuffle, safe);
    return true;
}
