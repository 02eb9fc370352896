core_sources += files(
  'attributes.c',
  'blend.c',
  'pool.c',
  'resampling.c',
  'resize.c',
  'resize_filter.c',
  'resize_nearest.c',
)
