core_sources += files(
  'batches.c',
  'cast.c',
  'collection.c',
  'dataset.c',
  'describe.c',
  'formats.c',
  'npy.c',
  'npz.c',
  'parts.c',
  'source.c',
)
