/* What the parts of the layout pass share. A tensor is *restored* if it has just been changed back to channels-first.
 */
#ifndef QD_ENGINE_PASSES_LAYOUT_H
#define QD_ENGINE_PASSES_LAYOUT_H

#include "graph/graph.h"

#define QD_TO_LAST "quantd:ChannelsLast"
#define QD_TO_FIRST "quantd:ChannelsFirst"

/* Where an axis of a channels-first tensor lies once it is channels-last. */
static inline int64_t qd_axis_when_last(int64_t axis, int rank)
{
    if (axis == 0)
        return 0;
    return axis == 1 ? rank - 1 : axis - 1;
}

/* Makes the node read an input channels-last: from where it was that way already, if there is such a place. */
void qd_read_channels_last(qd_node *node, size_t slot);

/* The node now computes an output channels-last, so its readers get it restored. */
void qd_restore_output(qd_node *node, size_t slot, int rank);

/* If the node names axes of a restored input, and can name them as they lay before, makes it work channels-last. */
void qd_carry_by_renaming_axes(qd_node *node);

#endif
