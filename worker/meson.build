service_sources += files('attempt.c', 'body.c', 'pool.c', 'process.c')
