core_sources += files(
  'epilogues.c',
  'float_fusions.c',
  'layout.c',
  'qdq.c',
  'simplify.c',
)

subdir('integer')
