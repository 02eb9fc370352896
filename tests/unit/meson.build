cmocka = dependency('cmocka')

# Each name is a file test_NAME.c with its own main.
unit_tests = ['base', 'data', 'engine', 'graph', 'kernels', 'onnx', 'ops', 'qgemm', 'quant', 'store', 'worker']

foreach name : unit_tests
  if import('fs').exists('test_' + name + '.c')
    test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [service, cmocka]), timeout: 300)
  endif
endforeach
