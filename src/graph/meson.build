core_sources += files('attr.c', 'build.c', 'clone.c', 'graph.c', 'pattern.c', 'sort.c', 'tensor.c')
