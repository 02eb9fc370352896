/* The depthwise kernel for AVX2. It interleaves the bytes under two taps and widens them, so that one 16-bit
 * multiply-add serves both taps of eight channels, and nothing can saturate. */
#include "kernels/avx2/vector.h"
#include "kernels/tiers.h"

enum {
    TILE_ROWS = 2, /* They share each load of weights. */
    VECTORS = QD_STRIP_CHANNELS / 8,
};

QD_INLINE __m256i load_tap(bool flips, const uint8_t *codes)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)codes);
    return flips ? _mm256_xor_si256(bytes, _mm256_set1_epi8(INT8_MIN)) : bytes;
}

QD_INLINE void add_pair(__m256i sums[VECTORS], __m256i first, __m256i second, const qd_tap_pair *pair)
{
    const __m256i *weights = (const __m256i *)pair->weights;
    __m256i zero = _mm256_setzero_si256();
    __m256i low = _mm256_unpacklo_epi8(first, second);
    __m256i high = _mm256_unpackhi_epi8(first, second);
    sums[0] = add_in_place(sums[0], _mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), weights[0]));
    sums[1] = add_in_place(sums[1], _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), weights[1]));
    sums[2] = add_in_place(sums[2], _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), weights[2]));
    sums[3] = add_in_place(sums[3], _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), weights[3]));
}

/* Undoes qd_strip_place. */
QD_INLINE void store_in_order(const __m256i sums[VECTORS], int32_t *out)
{
    QD_UNROLLED
    for (size_t i = 0; i < VECTORS; i++)
        _mm256_storeu2_m128i((__m128i *)out + VECTORS + i, (__m128i *)out + i, sums[i]);
}

QD_INLINE void multiply_tile(bool flips, size_t rows, size_t first_row, const qd_strip_product *product)
{
    __m256i sums[TILE_ROWS][VECTORS];
    QD_UNROLLED
    for (size_t row = 0; row < rows; row++)
        sums[row][0] = sums[row][1] = sums[row][2] = sums[row][3] = _mm256_setzero_si256();

    for (size_t pair = 0; pair < product->pairs; pair++) {
        QD_UNROLLED
        for (size_t row = 0; row < rows; row++) {
            const uint8_t *const *taps = product->taps + 2 * ((first_row + row) * product->pairs + pair);
            add_pair(sums[row], load_tap(flips, taps[0] + product->first_channel),
                     load_tap(flips, taps[1] + product->first_channel), &product->weights[pair]);
        }
    }
    QD_UNROLLED
    for (size_t row = 0; row < rows; row++)
        store_in_order(sums[row], product->sums + (first_row + row) * QD_BLOCK_COLUMNS);
}

QD_INLINE void multiply(bool flips, qd_strip_product product)
{
    size_t row = 0;
    for (; row + TILE_ROWS <= product.rows; row += TILE_ROWS)
        multiply_tile(flips, TILE_ROWS, row, &product);
    for (; row < product.rows; row++)
        multiply_tile(flips, 1, row, &product);
}

static void multiply_strip(const qd_strip_product *product)
{
    if (product->flip)
        multiply(true, *product);
    else
        multiply(false, *product);
}

void qd_install_avx2_strips(qd_kernels *kernels)
{
    kernels->multiply_strip = multiply_strip;
}
