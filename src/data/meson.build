core_deps += [dependency('nettle'), dependency('openblas')]
core_sources += files('../base/digest.c', '../base/file.c')
