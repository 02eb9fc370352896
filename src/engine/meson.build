core_sources += files(
  'annotate.c',
  'binding.c',
  'binding_cache.c',
  'binding_memory.c',
  'check.c',
  'checkpoint.c',
  'claims.c',
  'devices.c',
  'fold.c',
  'footprint.c',
  'memory_plan.c',
  'narrow_weights.c',
  'offload.c',
  'prepare.c',
  'program.c',
  'session.c',
  'small_types.c',
  'timing.c',
  'vetting/cases.c',
  'vetting/statistics.c',
  'vetting/vet.c',
)

subdir('batching')
subdir('passes')
