core_sources += files(
  'activation.c',
  'conv.c',
  'conv_shape.c',
  'conv_transpose.c',
  'conv_transpose_shape.c',
  'gelu.c',
  'layout.c',
  'matmul.c',
  'matmul_shape.c',
  'softmax.c',
  'tap.c',
  'window_shape.c',
)
