core_deps += [dependency('libjpeg'), dependency('libpng')]
core_sources += files(
  'album.c',
  'canvas.c',
  'decode.c',
  'exif.c',
  'geometry.c',
  'huggingface.c',
  'images.c',
  'jpeg.c',
  'label_table.c',
  'labels.c',
  'picture.c',
  'png.c',
  'preprocess.c',
  'recipe.c',
  'resample.c',
)
