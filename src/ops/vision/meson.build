core_sources += files('pool.c')
