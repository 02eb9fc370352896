service_sources += files(
  'attempt.c',
  'body.c',
  'courier.c',
  'crew.c',
  'export.c',
  'janitor.c',
  'lease.c',
  'order.c',
  'pool.c',
  'process.c',
  'reaper.c',
  'signature.c',
)
