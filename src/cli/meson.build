cli_sources = files(
  'blas.c',
  'main.c',
  'options.c',
)

if get_option('tests')
  executable('rewrite_onnx', '../../tests/tools/rewrite_onnx.c', dependencies: core)
endif
