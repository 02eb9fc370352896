core_deps += [dependency('libuv'), dependency('jansson'), dependency('nettle')]
core_sources += files(
  'arena.c',
  'buffer.c',
  'cpu.c',
  'digest.c',
  'error.c',
  'file.c',
  'huge_pages.c',
  'json.c',
  'log.c',
  'map.c',
  'memory.c',
  'name.c',
  'spelling.c',
  'stash.c',
  'threads.c',
  'units.c',
)
