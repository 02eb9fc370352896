core_sources += files('registry.c')

subdir('shared')
subdir('math')
subdir('shape')
subdir('nn')
subdir('quantized')
