core_sources += files(
  'arithmetic.c',
  'composite.c',
  'lowering.c',
  'moves.c',
  'products.c',
  'qlinear.c',
  'tables.c',
)
