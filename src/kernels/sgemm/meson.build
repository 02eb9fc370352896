core_sources += files('sgemm.c', '../scalar/floats.c')
avx2_sources += files('../avx2/floats.c')
