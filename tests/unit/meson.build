cmocka = dependency('cmocka')

# Each name is a file test_NAME.c with its own main.
unit_tests = [
  'allowance',
  'base',
  'block_formats',
  'data',
  'decimal',
  'engine',
  'float_kernels',
  'graph',
  'groups',
  'halves',
  'head_kernels',
  'http',
  'kernels',
  'norm_kernels',
  'onnx',
  'planes',
  'qgemm',
  'row_kernels',
  'store',
  'strips',
  'winograd',
]

# This one counts allocations, and makes them fail.
link_args = {'engine': ['-Wl,--wrap=posix_memalign']}

fs = import('fs')
foreach name : unit_tests
  # Those that scripts/emulate builds again for other CPUs link nothing but the kernels.
  is_of_kernels = fs.read('test_' + name + '.c').contains('run_for_each_tier')
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    dependencies: [is_of_kernels ? kernels : service, cmocka],
    link_args: link_args.get(name, []),
  )
  test(name, program, timeout: 300)
endforeach

# For tests/python/rewriting.py, which looks for it here.
executable('rewrite_onnx', '../tools/rewrite_onnx.c', dependencies: core)

# Likewise, for tests/python/test_strained_files.py.
executable('strain_files', '../tools/strain_files.c', dependencies: core, link_args: ['-Wl,--wrap=posix_memalign'])

# Likewise, for tests/python/test_hard_jobs.py.
executable('strain_job', '../tools/strain_job.c', dependencies: core, link_args: ['-Wl,--wrap=posix_memalign'])

# Likewise, for tests/python/test_block_spelling.py.
executable('spell_blocks', '../tools/spell_blocks.c', dependencies: core)
