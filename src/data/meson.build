core_sources += files('batches.c', 'cast.c', 'dataset.c', 'describe.c', 'npy.c', 'npz.c', 'source.c')
