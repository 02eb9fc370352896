core_sources += files(
  'gather.c',
  'generate.c',
  'join.c',
  'move.c',
  'view.c',
)
