core_sources += files(
  'fft.c',
  'fourier.c',
  'weighting.c',
)
