core_sources += files('lowering.c')
