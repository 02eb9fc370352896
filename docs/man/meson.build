# The page is made from what the executable prints, so a cross build that cannot run it has none.
if meson.can_run_host_binaries()
  custom_target(
    'quantd.1',
    input: 'quantd.1.in',
    output: 'quantd.1',
    command: [find_program('make-page.sh'), quantd, '@INPUT@', get_option('prefix') / doc_folder],
    depend_files: 'help.awk',
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
