onnx_schema = custom_target(
  'onnx_schema',
  input: 'onnx.proto',
  output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

core_deps += [dependency('libprotobuf-c')]
core_sources += [onnx_schema]
core_sources += files(
  'bundle.c',
  'captures.c',
  'elements.c',
  'functions.c',
  'inline.c',
  'names.c',
  'read.c',
  'relocate.c',
  'retired.c',
  'save.c',
  'scan.c',
  'sniff.c',
  'sparse.c',
  'upgrade.c',
  'wire.c',
  'write.c',
)
