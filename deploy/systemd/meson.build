# systemd looks in these folders under both /usr and /usr/local, whatever libdir is.
configure_file(
  input: 'quantd.service.in',
  output: 'quantd.service',
  configuration: {'BINDIR': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
install_data('quantd.sysusers', rename: 'quantd.conf', install_dir: 'lib/sysusers.d')
