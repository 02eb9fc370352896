core_deps += [dependency('nettle')]
core_sources += files('../base/digest.c', '../base/file.c')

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
