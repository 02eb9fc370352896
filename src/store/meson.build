service_deps += [dependency('sqlite3', version: '>=3.35')]
service_sources += files(
  'folder.c',
  'path.c',
  'scratch.c',
  'sqlite/database.c',
  'sqlite/files.c',
  'sqlite/jobs.c',
  'sqlite/names.c',
  'sqlite/queue.c',
  'sqlite/sql.c',
  'store.c',
  'types.c',
)
