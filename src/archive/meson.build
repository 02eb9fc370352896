core_deps += [dependency('zlib')]
core_sources += files('archive.c', 'folder.c', 'region.c', 'spill.c', 'tar.c', 'tar_view.c', 'zip_list.c', 'zip_read.c', 'zip_write.c')
