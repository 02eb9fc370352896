core_deps += [dependency('zlib')]
core_sources += files(
  'cast.c',
  'dataset.c',
  'describe.c',
  'npy.c',
  'npz.c',
  'source.c',
  'zip_list.c',
  'zip_read.c',
  'zip_write.c',
)
