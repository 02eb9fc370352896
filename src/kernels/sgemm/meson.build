core_sources += files('depthwise.c', 'packed.c', 'sgemm.c', '../scalar/float_tiles.c', '../scalar/floats.c')
avx2_sources += files('../avx2/float_tiles.c', '../avx2/floats.c')
