core_sources += files(
  'arithmetic.c',
  'channels.c',
  'lowering.c',
  'moves.c',
  'operands.c',
  'products.c',
  'tables.c',
)
