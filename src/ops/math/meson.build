core_sources += files(
  'activation.c',
  'arithmetic.c',
  'bitwise.c',
  'cast.c',
  'extremum.c',
  'logic.c',
  'reduce.c',
  'unary.c',
)
