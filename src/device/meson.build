core_deps += cc.find_library('dl', required: false)

# In a header and not among the flags, so that another prefix compiles one file again and not all.
configure_file(output: 'module_folder.h', configuration: {'QD_MODULE_FOLDER': '"@0@"'.format(module_folder)})

core_sources += files(
  'device.c',
  'ops/codes.c',
  'ops/elementwise.c',
  'ops/float_products.c',
  'ops/integer_products.c',
  'ops/integer_stage.c',
  'ops/lines.c',
  'ops/moves.c',
  'ops/pools.c',
  'ops/products.c',
  'ops/registry.c',
  'ops/tap.c',
  'queue.c',
)
