service_sources += files('store.c')
