service_sources += files('local.c', 'policy.c', 'transfer.c', 'uri.c')
