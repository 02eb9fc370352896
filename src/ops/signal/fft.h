/* The fast Fourier transform of any length, in float64 and in O(n log n) steps. */
#ifndef QD_OPS_SIGNAL_FFT_H
#define QD_OPS_SIGNAL_FFT_H

#include <stddef.h>

/* C's own complex type multiplies through a library call, for the sake of infinities. */
typedef struct qd_complex {
    double re;
    double im;
} qd_complex;

typedef struct qd_fft {
    size_t length;
    size_t size; /* Of the transforms that it is made of: the length itself, unless that has a large prime factor. */
    qd_complex *roots;
    qd_complex *chirp;  /* Only if the two differ... */
    qd_complex *filter; /* ...and likewise. */
} qd_fft;

/* How many numbers the tables take, and the work space of one transform. `length` is from 1 to 2^48. */
size_t qd_fft_table_count(size_t length);
size_t qd_fft_work_count(size_t length);

/* Fills the tables, which `fft` then borrows. Threads may share it, each with a work space of its own. */
void qd_fft_init(qd_fft *fft, size_t length, qd_complex *tables, qd_complex *work);

/* The forward transform of the first `length` numbers of `work`. Returns where in `work` it has left the result. */
qd_complex *qd_fft_run(const qd_fft *fft, qd_complex *work);

#endif
