service_deps += [dependency('expat')]
service_sources += files(
  'address.c',
  'call.c',
  'client.c',
  'credentials.c',
  'objects.c',
  'refusal.c',
  'settings.c',
  'signature.c',
  'upload.c',
  'xml.c',
)
