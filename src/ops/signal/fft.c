/* Stockham's form of the Cooley-Tukey algorithm, which goes to and fro between two arrays and needs no reordering.
 * A length with a large prime factor becomes a convolution of a better one, as Bluestein showed. */
#include "ops/signal/fft.h"

#include <math.h>
#include <string.h>

enum {
    LARGEST_RADIX = 31
};

static inline qd_complex plus(qd_complex a, qd_complex b)
{
    return (qd_complex){a.re + b.re, a.im + b.im};
}

static inline qd_complex minus(qd_complex a, qd_complex b)
{
    return (qd_complex){a.re - b.re, a.im - b.im};
}

static inline qd_complex times(qd_complex a, qd_complex b)
{
    return (qd_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static inline qd_complex conjugate(qd_complex a)
{
    return (qd_complex){a.re, -a.im};
}

/* e^(-2 pi i step / steps) */
static qd_complex root(size_t step, size_t steps)
{
    double angle = -2 * M_PI * (double)step / (double)steps;
    return (qd_complex){cos(angle), sin(angle)};
}

/* 0 if `size` has no factor that is small enough. */
static size_t radix_of(size_t size)
{
    if (size % 4 == 0)
        return 4;
    for (size_t radix = 2; radix <= LARGEST_RADIX; radix++)
        if (size % radix == 0)
            return radix;
    return 0;
}

static size_t size_for(size_t length)
{
    size_t rest = length;
    for (size_t radix = radix_of(rest); radix > 0; radix = radix_of(rest))
        rest /= radix;
    if (rest == 1)
        return length;
    size_t size = 1;
    while (size < 2 * length - 1)
        size *= 2;
    return size;
}

/* One round: `stride` interleaved transforms of length radix * rest become radix * stride of length `rest`. */
typedef struct pass {
    size_t radix;
    size_t rest;
    size_t stride;
    const qd_complex *roots;
} pass;

static void butterflies_of_4(pass p, const qd_complex *restrict from, qd_complex *restrict to)
{
    size_t gap = p.rest * p.stride;
    for (size_t start = 0; start < gap; start += p.stride) {
        for (size_t i = 0; i < p.stride; i++) {
            const qd_complex *x = from + start + i;
            qd_complex *y = to + 4 * start + i;
            qd_complex even_sum = plus(x[0], x[2 * gap]);
            qd_complex even_difference = minus(x[0], x[2 * gap]);
            qd_complex odd_sum = plus(x[gap], x[3 * gap]);
            qd_complex odd_difference = minus(x[gap], x[3 * gap]);
            qd_complex turned = {odd_difference.im, -odd_difference.re};
            y[0] = plus(even_sum, odd_sum);
            y[p.stride] = times(plus(even_difference, turned), p.roots[start]);
            y[2 * p.stride] = times(minus(even_sum, odd_sum), p.roots[2 * start]);
            y[3 * p.stride] = times(minus(even_difference, turned), p.roots[3 * start]);
        }
    }
}

static void butterflies(pass p, const qd_complex *restrict from, qd_complex *restrict to)
{
    size_t gap = p.rest * p.stride;
    for (size_t k = 0; k < p.radix; k++) {
        qd_complex weights[LARGEST_RADIX];
        for (size_t j = 1; j < p.radix; j++)
            weights[j] = p.roots[j * k % p.radix * gap];
        for (size_t start = 0; start < gap; start += p.stride) {
            for (size_t i = 0; i < p.stride; i++) {
                qd_complex sum = from[start + i];
                for (size_t j = 1; j < p.radix; j++)
                    sum = plus(sum, times(from[start + i + j * gap], weights[j]));
                to[p.radix * start + k * p.stride + i] = times(sum, p.roots[k * start]);
            }
        }
    }
}

/* Of length `fft->size`, from one half of `work` into either. */
static qd_complex *transform(const qd_fft *fft, qd_complex *work, qd_complex *from)
{
    pass p = {.rest = fft->size, .stride = 1, .roots = fft->roots};
    for (p.radix = radix_of(p.rest); p.radix > 0; p.radix = radix_of(p.rest)) {
        qd_complex *to = from == work ? work + fft->size : work;
        p.rest /= p.radix;
        (p.radix == 4 ? butterflies_of_4 : butterflies)(p, from, to);
        p.stride *= p.radix;
        from = to;
    }
    return from;
}

size_t qd_fft_table_count(size_t length)
{
    size_t size = size_for(length);
    return size == length ? size : 2 * size + length;
}

size_t qd_fft_work_count(size_t length)
{
    return 2 * size_for(length);
}

/* Since jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution between two products with e^(-pi i j^2 / n).
 */
static void init_convolution(qd_fft *fft, qd_complex *work)
{
    memset(work, 0, fft->size * sizeof *work);
    size_t square = 0; /* Of j, modulo the chirp's period, so that the angle stays exact. */
    for (size_t j = 0; j < fft->length; j++) {
        fft->chirp[j] = root(square, 2 * fft->length);
        square = (square + 2 * j + 1) % (2 * fft->length);
        work[j] = times(conjugate(fft->chirp[j]), (qd_complex){1 / (double)fft->size, 0});
        work[j > 0 ? fft->size - j : 0] = work[j];
    }
    memcpy(fft->filter, transform(fft, work, work), fft->size * sizeof *work);
}

void qd_fft_init(qd_fft *fft, size_t length, qd_complex *tables, qd_complex *work)
{
    *fft = (qd_fft){.length = length, .size = size_for(length), .roots = tables};
    for (size_t i = 0; i < fft->size; i++)
        fft->roots[i] = root(i, fft->size);
    if (fft->size != length) {
        fft->filter = tables + fft->size;
        fft->chirp = tables + 2 * fft->size;
        init_convolution(fft, work);
    }
}

qd_complex *qd_fft_run(const qd_fft *fft, qd_complex *work)
{
    if (fft->size == fft->length)
        return transform(fft, work, work);
    for (size_t i = 0; i < fft->size; i++)
        work[i] = i < fft->length ? times(work[i], fft->chirp[i]) : (qd_complex){0, 0};
    /* The way back is the forward transform between two conjugations. */
    qd_complex *spectrum = transform(fft, work, work);
    for (size_t i = 0; i < fft->size; i++)
        spectrum[i] = conjugate(times(spectrum[i], fft->filter[i]));
    qd_complex *result = transform(fft, work, spectrum);
    for (size_t i = 0; i < fft->length; i++)
        result[i] = times(conjugate(result[i]), fft->chirp[i]);
    return result;
}
