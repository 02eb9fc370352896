/* NonMaxSuppression. The size of its output is known only once the boxes are chosen, so `infer` chooses them. */
#include <math.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "ops/vision/arguments.h"

enum {
    BOXES,
    SCORES,
    MOST_PER_CLASS,
    IOU_THRESHOLD,
    SCORE_THRESHOLD
};

enum {
    REMEMBERED = 2048, /* If more boxes than this are chosen, `run` has to choose them again. */
    BLOCK = 32,        /* A candidate is compared with so many chosen boxes between chances to stop. */
};

/* A choice is the index of its score. */
typedef struct selection {
    size_t count;
    int64_t first_choices[REMEMBERED];
} selection;

typedef struct candidate {
    float score;
    size_t box;
} candidate;

typedef struct box {
    float low[2];
    float high[2];
    float area;
} box;

/* Boxes, laid out for vectors. Those not in use are zero, and overlap nothing. */
typedef struct box_block {
    float low[2][BLOCK];
    float high[2][BLOCK];
    float area[BLOCK];
} box_block;

typedef struct suppression {
    const qd_call *call;
    size_t boxes; /* In one image. */
    size_t most_per_class;
    float iou_threshold;
    const qd_tensor *score_threshold; /* NULL if there is none. */
    bool has_centres;
    candidate *heap;
    box_block *chosen;
} suppression;

static qd_status check(const qd_node *node, qd_error *err)
{
    return qd_check_flag(node, "center_point_box", err);
}

/* The candidates, as a heap: usually only the best few are ever looked at. */

static bool precedes(candidate a, candidate b)
{
    return a.score > b.score || (a.score == b.score && a.box < b.box);
}

static void sift_down(candidate *heap, size_t count, size_t place)
{
    candidate sinking = heap[place];
    for (size_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], sinking))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = sinking;
}

/* A NaN score is never a candidate. */
static size_t heap_candidates(const suppression *s, const float *scores)
{
    float threshold = s->score_threshold ? (float)qd_tensor_number(s->score_threshold, 0) : 0;
    size_t count = 0;
    for (size_t i = 0; i < s->boxes; i++)
        if (s->score_threshold ? scores[i] > threshold : !isnan(scores[i]))
            s->heap[count++] = (candidate){scores[i], i};
    for (size_t place = count / 2; place-- > 0;)
        sift_down(s->heap, count, place);
    return count;
}

/* Overlaps */

static box read_box(const float *numbers, bool has_centres)
{
    box b;
    for (int axis = 0; axis < 2; axis++) {
        float first = numbers[axis];
        float second = numbers[axis + 2];
        b.low[axis] = has_centres ? first - second / 2 : QD_MIN(first, second);
        b.high[axis] = has_centres ? first + second / 2 : QD_MAX(first, second);
    }
    b.area = (b.high[0] - b.low[0]) * (b.high[1] - b.low[1]);
    return b;
}

static bool overlaps_block(const box_block *block, box b, float threshold)
{
    int overlaps = 0;
    for (int i = 0; i < BLOCK; i++) {
        float height = QD_MIN(b.high[0], block->high[0][i]) - QD_MAX(b.low[0], block->low[0][i]);
        float width = QD_MIN(b.high[1], block->high[1][i]) - QD_MAX(b.low[1], block->low[1][i]);
        float shared = height * width;
        overlaps |= (height > 0) & (width > 0) & (shared / (b.area + block->area[i] - shared) > threshold);
    }
    return overlaps;
}

/* Adds the box to the `count` that are chosen, unless one of them suppresses it. */
static bool choose(const suppression *s, size_t count, box b)
{
    for (size_t block = 0; block < qd_ceil_div(count, BLOCK); block++)
        if (overlaps_block(&s->chosen[block], b, s->iou_threshold))
            return false;
    box_block *block = &s->chosen[count / BLOCK];
    size_t place = count % BLOCK;
    if (place == 0)
        *block = (box_block){0};
    for (int axis = 0; axis < 2; axis++) {
        block->low[axis][place] = b.low[axis];
        block->high[axis][place] = b.high[axis];
    }
    block->area[place] = b.area;
    return true;
}

/* Returns how many boxes are chosen in all, and stores the first `room` choices. */
static size_t choose_all(const suppression *s, int64_t *choices, size_t room)
{
    const qd_tensor *scores = s->call->inputs[SCORES];
    size_t total = 0;
    for (size_t first = 0; first < qd_tensor_count(scores); first += s->boxes) {
        size_t image = first / qd_shape_product(&scores->shape, 1, 3);
        const float *boxes = (const float *)s->call->inputs[BOXES]->data + image * s->boxes * 4;
        size_t left = heap_candidates(s, (const float *)scores->data + first);
        for (size_t count = 0; left > 0 && count < s->most_per_class && !qd_must_stop();) {
            size_t best = s->heap[0].box;
            s->heap[0] = s->heap[--left];
            sift_down(s->heap, left, 0);
            if (!choose(s, count, read_box(boxes + best * 4, s->has_centres)))
                continue;
            if (total < room)
                choices[total] = (int64_t)(first + best);
            total++;
            count++;
        }
    }
    return total;
}

/* The operator */

static qd_status suppress(const qd_call *call, int64_t *choices, size_t room, size_t *count, qd_error *err)
{
    const qd_tensor *scores = call->inputs[SCORES];
    int64_t most = qd_given_input(call, MOST_PER_CLASS) ? qd_tensor_int(call->inputs[MOST_PER_CLASS], 0) : 0;
    double iou = qd_given_input(call, IOU_THRESHOLD) ? qd_tensor_number(call->inputs[IOU_THRESHOLD], 0) : 0;
    if (!(iou >= 0 && iou <= 1))
        return qd_fail(err, QD_INVALID_DATA, "'iou_threshold' is %g, and must be from 0 to 1", iou);
    suppression s = {
        .call = call,
        .boxes = qd_tensor_count(scores) > 0 ? (size_t)scores->shape.dims[2] : 0,
        .most_per_class = (size_t)QD_MAX(most, 0),
        .iou_threshold = (float)iou,
        .score_threshold = qd_given_input(call, SCORE_THRESHOLD),
        .has_centres = qd_attr_int(call->node, "center_point_box", 0),
    };
    s.heap = qd_alloc(s.boxes, sizeof *s.heap);
    s.chosen = qd_alloc(qd_ceil_div(QD_MIN(s.boxes, s.most_per_class), BLOCK), sizeof *s.chosen);
    bool has_memory = s.heap && s.chosen;
    if (has_memory)
        *count = choose_all(&s, choices, room);
    qd_free(s.heap);
    qd_free(s.chosen);
    return has_memory ? QD_OK : qd_fail_memory(err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_shape *boxes = &call->inputs[BOXES]->shape;
    const qd_shape *scores = &call->inputs[SCORES]->shape;
    QD_TRY(qd_expect_dtype(call, BOXES, QD_F32, err));
    QD_TRY(qd_expect_dtype(call, SCORES, QD_F32, err));
    QD_TRY(qd_expect_indices(call, MOST_PER_CLASS, err));
    for (size_t slot = MOST_PER_CLASS; slot <= SCORE_THRESHOLD; slot++)
        if (qd_given_input(call, slot))
            QD_TRY(qd_expect_scalar(call, slot, err));
    if (scores->rank != 3 || !qd_shape_equal(boxes, &QD_SHAPE(scores->dims[0], scores->dims[2], 4)))
        return qd_fail(err, QD_INVALID_DATA, "boxes of shape %s do not go with scores of shape %s",
                       qd_shape_format(boxes).text, qd_shape_format(scores).text);

    selection *chosen = call->params;
    QD_TRY(suppress(call, chosen->first_choices, REMEMBERED, &chosen->count, err));
    qd_call_set_output(call, 0, QD_I64, &QD_SHAPE((int64_t)chosen->count, 3));
    return QD_OK;
}

static qd_status run(const qd_call *call, qd_error *err)
{
    const selection *chosen = call->params;
    const int64_t *dims = call->inputs[SCORES]->shape.dims;
    int64_t *triples = call->outputs[0]->data;
    const int64_t *choices = chosen->first_choices;
    if (chosen->count > REMEMBERED) {
        size_t count;
        QD_TRY(suppress(call, triples, chosen->count, &count, err));
        choices = triples;
    }
    /* Backwards, since the choices may lie where the triples go. */
    for (size_t i = chosen->count; i-- > 0;) {
        int64_t choice = choices[i];
        triples[3 * i] = choice / dims[2] / dims[1];
        triples[3 * i + 1] = choice / dims[2] % dims[1];
        triples[3 * i + 2] = choice % dims[2];
    }
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "NonMaxSuppression",
        .inputs = {2, 5},
        .outputs = {1, 1},
        .attributes = "center_point_box:int",
        .shape_inputs = QD_SLOT(BOXES) | QD_SLOT(SCORES) | QD_SLOT(MOST_PER_CLASS) | QD_SLOT(IOU_THRESHOLD) |
                        QD_SLOT(SCORE_THRESHOLD),
        .params_bytes = sizeof(selection),
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_nms = {ops, QD_COUNT(ops)};
