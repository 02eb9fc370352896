service_sources += files(
  'chart.c',
  'comparison.c',
  'figures.c',
  'html.c',
  'layers.c',
  'origin.c',
  'page.c',
  'trials.c',
  'verdict.c',
  'warnings.c',
)
service_sources += custom_target(
  'report_css',
  input: 'page.css',
  output: 'report_css.c',
  command: [find_program(meson.project_source_root() / 'api/embed.sh'), 'qd_report_css', '@INPUT@'],
  capture: true,
)
