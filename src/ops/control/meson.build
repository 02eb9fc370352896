core_sources += files('branch.c', 'iteration.c', 'loop.c', 'scan.c')
