service_sources += files(
  'attempt.c',
  'body.c',
  'crew.c',
  'janitor.c',
  'lease.c',
  'order.c',
  'pool.c',
  'process.c',
  'reaper.c',
)
