# The device that stands in for a GPU in tests: QUANTD_DEVICE_MODULE=build/tests/device/test-device.so.
# The module is loaded into a sanitized executable whose runtime is static, so it is left unsanitized itself.
# test-cuda.so is the same under a GPU's name, for jobs whose config asks for one.
foreach name, kind : {'test-device': 'test', 'test-cuda': 'cuda'}
  shared_module(
    name,
    'module.c',
    '../../src/base/error.c',
    c_args: '-DDEVICE_KIND="@0@"'.format(kind),
    name_prefix: '',
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    override_options: ['b_sanitize=none'],
  )
endforeach
executable('test_device_process', 'process.c', 'library.c', dependencies: core)
