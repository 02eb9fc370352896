core_sources += files(
  'columns.c',
  'inputs.c',
  'json_lines.c',
  'json_sample.c',
  'layout.c',
  'lines.c',
  'numeral.c',
  'records.c',
  'rows.c',
  'table.c',
)
