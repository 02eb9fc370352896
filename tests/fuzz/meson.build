fuzz_sources = {
  'model': files('archives.c', 'elements.c', 'model.c', 'onnx_mutator.c', 'onnx_nodes.c', 'onnx_tensors.c'),
  'dataset': files('archives.c', 'dataset.c'),
  'config': files('config.c', 'json_mutator.c'),
  'request': files('json_mutator.c', 'request.c'),
}
link_args = {'config': ['-Wl,--wrap=qd_session_time']}

# Without libFuzzer they cannot be linked, but are compiled all the same, so that they keep up with the code.
foreach name, sources : fuzz_sources
  build_target(
    'fuzz_' + name,
    sources + files('dice.c', 'fuzz.c') + [onnx_schema[1]],
    target_type: get_option('fuzz') ? 'executable' : 'static_library',
    c_args: '-DFUZZ_FOLDER="@0@"'.format(meson.project_build_root()),
    link_args: get_option('fuzz') ? ['-fsanitize=fuzzer'] + link_args.get(name, []) : [],
    dependencies: service,
  )
endforeach
