core_deps += dependency('openblas')
core_sources += files(
  'isa.c',
  'qgemm/blocking.c',
  'qgemm/depthwise.c',
  'qgemm/depthwise_weights.c',
  'qgemm/groups.c',
  'qgemm/output_stage.c',
  'qgemm/pairing.c',
  'qgemm/qgemm.c',
  'qgemm/shuffling.c',
  'qgemm/spans.c',
  'qgemm/weights.c',
  'qgemm/winograd.c',
  'qgemm/winograd_weights.c',
  'scalar/codes.c',
  'scalar/groups.c',
  'scalar/heads.c',
  'scalar/planes.c',
  'scalar/rows.c',
  'scalar/strips.c',
  'scalar/tiles.c',
  'scalar/winograd.c',
  'window.c',
)
avx2_sources = files(
  'avx2/codes.c',
  'avx2/group_tiles.c',
  'avx2/groups.c',
  'avx2/heads.c',
  'avx2/operands.c',
  'avx2/planes.c',
  'avx2/rows.c',
  'avx2/tiles.c',
  'avx2/winograd.c',
  'lanes/coded_softmax.c',
  'lanes/strips.c',
)
avx_vnni_sources = files('avxvnni/tiles.c')
avx512_sources = files(
  'avx512/code_vectors.c',
  'avx512/group_tiles.c',
  'avx512/output_stages.c',
  'avx512/tiles.c',
  'avx512/winograd.c',
  'lanes/coded_softmax.c',
  'lanes/strips.c',
)
neon_sources = files(
  'lanes/coded_softmax.c',
  'lanes/strips.c',
  'neon/byte_tiles.c',
  'neon/code_vectors.c',
  'neon/group_tiles.c',
  'neon/operands.c',
  'neon/output_stages.c',
  'neon/winograd.c',
  'neon/word_tiles.c',
)
neon_dot_sources = files('lanes/strips.c', 'neon/group_tiles.c', 'neon_dot/tiles.c')
neon_i8mm_sources = files('lanes/strips.c', 'neon_i8mm/tiles.c')
subdir('sgemm')

# Instrumenting the vector kernels takes minutes, and they know nothing of threads. ThreadSanitizer sees what kernels
# read and write on the scalar tier.
tier = {
  'include_directories': includes,
  'override_options': get_option('b_sanitize') == 'thread' ? ['b_sanitize=none', 'optimization=3'] : [],
}

# An instruction set's flags go on its own library alone, so that the rest runs on any CPU.
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  avx_vnni_flags = avx2_flags + ['-mavxvnni']
  avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512vnni']
  if get_option('emulate_x86')
    simde_flags = avx2_flags + ['-Wno-psabi', '-include', meson.project_source_root() / 'tests/emulation/x86.h']
    avx_vnni_flags = simde_flags
    avx512_flags = simde_flags + ['-DQD_EMULATES_AVX512']
  endif
  avx2 = static_library('avx2', avx2_sources, c_args: avx2_flags, kwargs: tier)
  avx_vnni = static_library('avx_vnni', avx_vnni_sources, c_args: avx_vnni_flags, kwargs: tier)
  avx512 = static_library('avx512', avx512_sources, c_args: avx512_flags, kwargs: tier)
  core_deps += declare_dependency(link_with: [avx2, avx_vnni, avx512])
elif host_machine.cpu_family() == 'aarch64'
  dot_flags = ['-march=armv8.2-a+dotprod']
  i8mm_flags = ['-march=armv8.2-a+dotprod+i8mm']
  neon = static_library('neon', neon_sources, kwargs: tier)
  neon_dot = static_library('neon_dot', neon_dot_sources, c_args: dot_flags, kwargs: tier)
  neon_i8mm = static_library('neon_i8mm', neon_i8mm_sources, c_args: i8mm_flags, kwargs: tier)
  core_deps += declare_dependency(link_with: [neon, neon_dot, neon_i8mm])
endif
