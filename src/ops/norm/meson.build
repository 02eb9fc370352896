core_sources += files('normalize.c')
