# GCC vectorises a choice between two floats only if it may compute both. No result changes, and nothing here reads
# the floating-point exception flags.
core_deps += declare_dependency(compile_args: '-fno-trapping-math')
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
