service_deps += [dependency('libcurl', version: '>=7.87')]
service_sources += files('body.c', 'http.c', 'retry.c')
subdir('s3')
subdir('uri')
