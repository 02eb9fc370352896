core_sources += files(
  'add_codes.c',
  'dynamic_quantize.c',
  'filters.c',
  'integer_conv.c',
  'integer_matmul.c',
  'integer_product.c',
  'quantize.c',
)
