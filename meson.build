project(
  'quantd',
  'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c17', 'warning_level=2', 'optimization=3', 'debug=true', 'b_ndebug=false'],
)

cc = meson.get_compiler('c')
doc_folder = get_option('datadir') / 'doc' / 'quantd'
module_folder = get_option('prefix') / get_option('libdir') / 'quantd'
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DQD_VERSION="@0@"'.format(meson.project_version()),
  # A fused multiply-add rounds differently, and requantization must give the same bits on every CPU.
  '-ffp-contract=off',
  # These let GCC vectorise square roots and choices between floats. Nothing reads errno or the exception flags for them.
  '-fno-math-errno',
  '-fno-trapping-math',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)

if get_option('emulate_x86')
  add_project_arguments('-DQD_EMULATES_X86', language: 'c')
endif

includes = include_directories('src', '.')

# Each folder adds its sources, and the libraries that it is built on. `core` computes; `service` keeps and serves.
core_sources = []
core_deps = [cc.find_library('m'), dependency('threads')]
service_sources = []
service_deps = []

subdir('src/base')
subdir('src/formats')
subdir('src/kernels')

# These are a library of their own, so that emulation can test them without building the rest.
kernels = declare_dependency(
  link_with: static_library('kernels', core_sources, include_directories: includes, dependencies: core_deps),
  include_directories: includes,
  dependencies: core_deps,
)
core_sources = []
core_deps = [kernels]

subdir('src/archive')
subdir('src/graph')
subdir('src/onnx')
subdir('src/ops')
subdir('src/device')
subdir('src/engine')
subdir('src/data')
subdir('src/quant')
subdir('src/report')
subdir('src/net')
subdir('src/store')
subdir('worker')
subdir('api')

core = declare_dependency(
  link_with: static_library('core', core_sources, include_directories: includes, dependencies: core_deps),
  include_directories: includes,
  dependencies: core_deps,
)
service = declare_dependency(
  link_with: static_library('service', service_sources, dependencies: [core, service_deps]),
  dependencies: [core, service_deps],
)

subdir('src/cli')
quantd = executable('quantd', cli_sources, dependencies: service, install: true)

subdir('docs/man')
subdir('deploy/systemd')

# As they lie in the checkout, so that their links hold.
install_data('README.md', 'api/openapi.yaml', install_dir: doc_folder, preserve_path: true)
install_subdir('docs', install_dir: doc_folder, exclude_directories: 'man')
install_subdir('examples', install_dir: doc_folder, exclude_directories: '__pycache__')
# The operator's own copy is in /etc, where no install may overwrite it.
install_data('deploy/systemd/quantd.env', install_dir: doc_folder)

# For bench/qgemm.py, which looks for it beside quantd.
if host_machine.cpu_family() == 'x86_64'
  executable('probe_peak', 'bench/probe_peak.c', include_directories: includes)
endif

# For `bench/run claims` and `bench/run store`.
foreach name : ['claims', 'store']
  executable('bench_' + name, 'bench' / name + '.c', dependencies: service, build_by_default: get_option('tests'))
endforeach

# The module is made here so that it lies beside the executable.
subdir('src/device/cuda')
if has_cuda
  shared_module(
    'quantd-cuda',
    cuda_sources,
    name_prefix: '',
    include_directories: includes,
    dependencies: cuda_deps,
    gnu_symbol_visibility: 'hidden',
    link_args: ['-Wl,--no-undefined', '-Wl,--exclude-libs,ALL'],
    install: true,
    install_dir: module_folder,
  )
endif

if get_option('tests')
  subdir('tests/unit')
  subdir('tests/device')
  subdir('tests/gpu')
  executable('gpu_check', gpu_check_sources, dependencies: core)
endif
if get_option('tests') or get_option('fuzz')
  subdir('tests/fuzz')
endif
