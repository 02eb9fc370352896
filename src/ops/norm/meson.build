core_sources += files('batch_norm.c', 'fused_norm.c', 'local_response.c', 'loss.c', 'normalize.c', 'slices.c', 'strand.c')
