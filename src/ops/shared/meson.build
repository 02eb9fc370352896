core_sources += files(
  'broadcast.c',
  'common.c',
  'convert.c',
  'reduction.c',
  'strided.c',
  'walk.c',
)
