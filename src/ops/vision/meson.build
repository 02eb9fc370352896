core_sources += files(
  'attributes.c',
  'blend.c',
  'pool.c',
  'pool_codes.c',
  'pool_kernels.c',
  'pooling.c',
  'resampling.c',
  'resize.c',
  'resize_filter.c',
  'resize_nearest.c',
)
