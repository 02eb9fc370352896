service_sources += files('attempt.c', 'body.c', 'janitor.c', 'order.c', 'pool.c', 'process.c')
