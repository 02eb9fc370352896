cli_sources = files(
  'bench.c',
  'blas.c',
  'health.c',
  'inference.c',
  'inspect.c',
  'job.c',
  'main.c',
  'options.c',
  'output.c',
  'profile.c',
  'quantize.c',
  'run.c',
  'serve.c',
  'summary.c',
  'survey.c',
)

if get_option('tests')
  executable('rewrite_onnx', '../../tests/tools/rewrite_onnx.c', dependencies: core)
endif
