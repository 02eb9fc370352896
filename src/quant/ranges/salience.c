#include "quant/ranges/salience.h"

/* Of the best divisors, as powers of the deviations' ratio, where the formula has 0.5. A step follows the largest of
 * its weights rather than their mean square; and compensation cancels most of the error that large channels would
 * carry. */
static const float plain_strength = 0.4F;
static const float compensated_strength = 0.25F;

/* A channel that is quiet, or hardly read, is taken to have this share of the mean. */
static const double least_share = 0.01;

static qd_channel mean_channel(const qd_channels *channels)
{
    double energy = 0;
    double influence = 0;
    for (size_t k = 0; k < channels->count; k++) {
        energy += channels->items[k].energy / (double)channels->count;
        influence += channels->items[k].influence / (double)channels->count;
    }
    return (qd_channel){.energy = energy, .influence = (float)influence};
}

static double divisor_for(const qd_channel *channel, const qd_channel *mean, float strength)
{
    double energy = fmax(channel->energy / mean->energy, least_share);
    double influence = fmax(channel->influence / mean->influence, least_share);
    return pow(energy / influence, strength / 2);
}

/* As a share of what it is without divisors. */
static double noise_ratio(const qd_channels *channels, const qd_channel *mean, float strength)
{
    double steps = 0;
    double inputs = 0;
    for (const qd_channel *channel = channels->items; channel < channels->items + channels->count; channel++) {
        double square = pow(divisor_for(channel, mean, strength), 2);
        steps += channel->influence / mean->influence * square;
        inputs += channel->energy / mean->energy / square;
    }
    return steps * inputs / pow((double)channels->count, 2);
}

qd_status qd_weigh_salience(qd_balance *balance, const qd_config *config, qd_error *err)
{
    const qd_channels *channels = balance->subjects[0]->channels;
    qd_channel mean = mean_channel(channels);
    float strength = config->skips[QD_COMPENSATION] ? plain_strength : compensated_strength;
    if (!isnormal(mean.energy) || !isnormal(mean.influence) ||
        noise_ratio(channels, &mean, strength) >= balance->worthwhile_ratio)
        return QD_OK;
    balance->divisors = QD_NEW_ARRAY(float, channels->count);
    if (!balance->divisors)
        return qd_fail_memory(err);
    for (size_t k = 0; k < channels->count; k++)
        balance->divisors[k] = (float)divisor_for(&channels->items[k], &mean, strength);
    balance->strength = strength;
    return QD_OK;
}
