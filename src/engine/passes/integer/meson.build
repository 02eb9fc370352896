core_sources += files(
  'arithmetic.c',
  'channels.c',
  'composite.c',
  'lowering.c',
  'moves.c',
  'operands.c',
  'products.c',
  'qlinear.c',
  'tables.c',
)
