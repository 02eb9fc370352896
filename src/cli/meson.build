cli_sources = files(
  'bench.c',
  'blas.c',
  'inference.c',
  'inspect.c',
  'main.c',
  'options.c',
  'output.c',
  'profile.c',
  'run.c',
  'survey.c',
)

if get_option('tests')
  executable('rewrite_onnx', '../../tests/tools/rewrite_onnx.c', dependencies: core)
endif
