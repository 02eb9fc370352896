core_sources += files(
  'epilogues.c',
  'float_fusions.c',
  'fold_channels.c',
  'fold_pads.c',
  'layout.c',
  'layout_axes.c',
  'qdq.c',
  'simplify.c',
)

subdir('integer')
