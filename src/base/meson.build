core_deps += [dependency('libuv'), dependency('jansson')]
core_sources += files(
  'arena.c',
  'buffer.c',
  'cpu.c',
  'error.c',
  'json.c',
  'map.c',
  'memory.c',
  'name.c',
  'spelling.c',
  'threads.c',
)
