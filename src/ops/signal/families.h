/* Fourier transforms and their windows. */
#define QD_SIGNAL_FAMILIES(X) X(fourier) X(weighting)
