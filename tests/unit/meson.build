cmocka = dependency('cmocka')

# Each name is a file test_NAME.c with its own main.
unit_tests = [
  'allowance',
  'base',
  'blob_cache',
  'blobs',
  'block_formats',
  'cgroup',
  'copy',
  'data',
  'decimal',
  'engine',
  'float_kernels',
  'graph',
  'groups',
  'halves',
  'head_kernels',
  'http',
  'json_text',
  'norm_kernels',
  'onnx',
  'outbox',
  'planes',
  'pool',
  'postgres',
  'qgemm',
  'rivals',
  'row_kernels',
  's3',
  'store',
  'strips',
  'text_data',
  'threads',
  'tiles',
  'upkeep',
  'uri',
  'vectors',
  'winograd',
]

# A program that is linked with this can count its allocations, and make them fail.
faults = declare_dependency(sources: '../tools/faults.c', link_args: '-Wl,--wrap=posix_memalign,--wrap=mmap64')
more_deps = {'blobs': faults, 'engine': faults, 'json_text': [faults, declare_dependency(link_args: '-Wl,--wrap=malloc')]}

fs = import('fs')
foreach name : unit_tests
  # Those that scripts/emulate builds again for other CPUs link nothing but the kernels.
  is_of_kernels = fs.read('test_' + name + '.c').contains('run_for_each_tier')
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    dependencies: [is_of_kernels ? kernels : service, cmocka, more_deps.get(name, [])],
  )
  test(name, program, timeout: 300)
endforeach

# For tests/python/rewriting.py, which looks for it here.
executable('rewrite_onnx', '../tools/rewrite_onnx.c', dependencies: core)

# Likewise, for tests/python/test_strained_files.py.
executable('strain_files', '../tools/strain_files.c', dependencies: [core, faults])

# Likewise, for tests/python/test_hard_jobs.py.
executable('strain_job', '../tools/strain_job.c', dependencies: [core, faults])

# Likewise, for tests/python/faults.py. AddressSanitizer has LeakSanitizer within it.
sanitizer = get_option('b_sanitize')
if sanitizer.startswith('address') or (sanitizer == 'none' and not meson.is_cross_build())
  executable(
    'frail_quantd',
    '../tools/frail_quantd.c',
    # AddressSanitizer calls this malloc as it starts, before there is any shadow memory to check.
    c_args: '-fno-sanitize=all',
    objects: quantd.extract_all_objects(recursive: false),
    dependencies: [service, faults],
    link_args: [
      '-Wl,--wrap=rename,--wrap=mkdir,--wrap=open64,--wrap=fopen64,--wrap=fwrite,--wrap=fflush',
      '-Wl,--wrap=clock_gettime,--wrap=uv_run',
      sanitizer == 'none' ? '-fsanitize=leak' : [],
    ],
  )
endif

# Likewise, for tests/python/test_s3.py.
executable('ask_s3', '../tools/ask_s3.c', dependencies: [service, faults])

# Likewise, for tests/python/test_block_spelling.py.
executable('spell_blocks', '../tools/spell_blocks.c', dependencies: core)

# Likewise, for tests/python/photos.py.
executable('dump_feeds', '../tools/dump_feeds.c', dependencies: core)
