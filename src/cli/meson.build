cli_sources = files(
  'blas.c',
  'main.c',
  'options.c',
)
