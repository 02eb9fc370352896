#include "quant/ranges/families.h"

#include "engine/passes/qdq.h"
#include "quant/carriers.h"
#include "quant/ranges/rescale.h"

/* The search for one family, outwards from the output of a convolution. */
typedef struct flood {
    qd_survey *survey;
    qd_graph *graph;
    size_t channels;
    int rank;
    QD_LIST(qd_value *) members;
    qd_family family;
    bool lacks_memory;
} flood;

static bool join(flood *work, qd_value *value)
{
    for (size_t i = 0; i < work->members.count; i++)
        if (work->members.items[i] == value)
            return true;
    work->lacks_memory |= !qd_list_push(&work->members, value);
    return !work->lacks_memory;
}

static bool is_gate(const qd_value *value)
{
    return qd_value_made_by(value, "Sigmoid") || qd_value_made_by(value, "HardSigmoid");
}

/* Whether the value is one number for each channel, so that any change of its shape keeps them in order. */
static bool is_pooled(const qd_value *value)
{
    return value->producer && qd_averages_space(value->producer);
}

/* Whether it may no longer have an image's axes. */
static bool is_flattened(const flood *work, const qd_value *value)
{
    return qd_only_reshapes(value->producer) || (is_pooled(value) && value->rank != work->rank);
}

/* Whether the scale of that input of the node is also that of its output. */
static bool passes_scale(const qd_node *node, size_t slot)
{
    if (qd_node_is(node, "Add"))
        return true;
    if (qd_node_is(node, "Mul"))
        return is_gate(node->inputs[1 - slot]);
    if (qd_only_reshapes(node))
        return slot == 0 && is_pooled(node->inputs[0]);
    return slot == 0 && qd_passes_channel_scales(node);
}

static bool follow_maker(flood *work, const qd_value *value)
{
    const qd_node *node = value->producer;
    if (!node)
        return false;
    const qd_layer *layer = qd_scalable_maker(work->survey->plan, work->survey->model, value);
    if (layer) {
        qd_weight_view view = qd_layer_weights(node, layer->kind);
        work->lacks_memory |= !qd_list_push(&work->family.makers, layer);
        return layer->kind == QD_LAYER_CONV && view.columns == work->channels && view.tensor->shape.rank == work->rank;
    }
    size_t passed = 0;
    for (size_t slot = 0; slot < node->input_count; slot++)
        passed += node->inputs[slot] && passes_scale(node, slot) && join(work, node->inputs[slot]);
    return passed > 0;
}

/* The layers that round the value and can take a scale into their weights; NULL if there are none. */
static qd_subject *subject_of(const flood *work, const qd_value *value)
{
    for (size_t i = 0; i < work->survey->subjects.count; i++) {
        qd_subject *subject = work->survey->subjects.items[i];
        if (subject->value == value && subject->channels->count == work->channels &&
            subject->is_image != is_flattened(work, value))
            return subject;
    }
    return NULL;
}

static bool follow_readers(flood *work, const qd_value *value)
{
    const qd_subject *subject = subject_of(work, value);
    size_t known = subject ? subject->readers.count : 0;
    QD_EACH_USE(use, value)
        known += !is_flattened(work, value) && passes_scale(use->node, use->slot) && join(work, use->node->outputs[0]);
    return qd_has_at_most_readers(value, known);
}

static bool spread(flood *work)
{
    for (size_t i = 0; i < work->members.count; i++)
        if (!follow_maker(work, work->members.items[i]) || !follow_readers(work, work->members.items[i]))
            return false;
    return true;
}

/* A Relu is part of requantizing, and a mean is rounded only for a layer that reads it. */
static qd_subject *rounded_subject(flood *work, qd_value *value)
{
    qd_subject *subject = subject_of(work, value);
    if (subject || qd_is_clamp(qd_sole_element_reader(value)) || is_pooled(value) || is_flattened(work, value))
        return subject;
    qd_subject wanted = {.graph = work->graph, .value = value, .is_image = true};
    subject = qd_survey_add(work->survey, wanted, work->channels);
    work->lacks_memory |= !subject;
    return subject;
}

static void list_subjects(flood *work)
{
    for (size_t i = 0; i < work->members.count; i++) {
        qd_subject *subject = rounded_subject(work, work->members.items[i]);
        work->lacks_memory |= subject && !qd_list_push(&work->family.subjects, subject);
    }
}

static void deinit_family(qd_family *family)
{
    qd_free(family->makers.items);
    qd_free(family->subjects.items);
}

static bool is_known_maker(const qd_families *families, const qd_layer *layer)
{
    for (size_t i = 0; i < families->count; i++)
        for (size_t j = 0; j < families->items[i].makers.count; j++)
            if (families->items[i].makers.items[j] == layer)
                return true;
    return false;
}

static qd_status add_family_of(qd_families *families, qd_survey *survey, const qd_layer *layer, qd_error *err)
{
    const qd_node *node = qd_layer_node(layer, survey->model);
    qd_weight_view view = qd_layer_weights(node, layer->kind);
    flood work = {.survey = survey, .graph = node->graph, .channels = view.columns, .rank = view.tensor->shape.rank};
    if (join(&work, node->outputs[0]) && spread(&work))
        list_subjects(&work);
    qd_free(work.members.items);

    bool is_found = !work.lacks_memory && work.family.subjects.count > 0;
    if (is_found && qd_list_push(families, work.family))
        return QD_OK;
    deinit_family(&work.family);
    return is_found || work.lacks_memory ? qd_fail_memory(err) : QD_OK;
}

qd_status qd_families_init(qd_families *families, qd_survey *survey, qd_error *err)
{
    *families = (qd_families){0};
    for (size_t i = 0; i < survey->plan->layers.count; i++) {
        const qd_layer *layer = &survey->plan->layers.items[i];
        if (layer->kind == QD_LAYER_CONV && !is_known_maker(families, layer))
            QD_TRY(add_family_of(families, survey, layer, err));
    }
    return QD_OK;
}

void qd_families_deinit(qd_families *families)
{
    for (size_t i = 0; i < families->count; i++)
        deinit_family(&families->items[i]);
    qd_free(families->items);
    *families = (qd_families){0};
}
