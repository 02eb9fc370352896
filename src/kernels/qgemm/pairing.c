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

size_t qd_slab_make_safe(const qd_slab *slab, qd_slab safe[2], qd_shuffle shuffles[2])
{
    if (find_order(slab, 0, &shuffles[0]) && find_order(slab, LANE, &shuffles[0])) {
        for (size_t row = 0; row < QD_SHUFFLE_BYTES; row++)
            memcpy(safe[0].weights[row], slab->weights[row / LANE * LANE + shuffles[0].order[row]], QD_PANEL_COLUMNS);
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
