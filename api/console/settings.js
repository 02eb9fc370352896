// The keys of the config that have a field. Any other is written in the JSON.

export const NAME_RULE = {
  pattern: '[A-Za-z0-9][A-Za-z0-9._\\-]*',
  maxlength: '128',
  title: 'A letter or digit, and then letters, digits, dots, hyphens and underscores',
};

const BLOCK_FORMATS = [
  'msfp11', 'msfp12', 'msfp13', 'msfp14', 'msfp15', 'msfp16', 'mx4', 'mx6', 'mx9', 'mxint8', 'mxfp8', 'mxfp6', 'mxfp4',
  'nvfp4', 'bfp',
];

/** @type {Setting[]} */
export const PRECISION = [
  {
    path: ['precision'],
    label: 'Precision',
    hint: 'With no data, auto means w8.',
    choices: {
      'auto': 'auto: search within the budget',
      'int8': 'int8: weights and activations',
      'int8-dynamic': 'int8-dynamic: needs no data',
      'w8a16': 'w8a16: 16-bit activations',
      'w8': 'w8: 8-bit weights only',
      'w4': 'w4: 4-bit weights only',
      'fp8': 'fp8: 8-bit floats',
      'fp16': 'fp16: half floats',
      'bf16': 'bf16: bfloat16',
      'keep': 'keep: as it is',
      ...Object.fromEntries(BLOCK_FORMATS.map((name) => [name, `${name}: a block format`])),
    },
  },
  {
    path: ['optimize'],
    label: 'Optimize for',
    hint: 'What auto makes the least of.',
    choices: { latency: 'latency', size: 'size' },
  },
];

/** @type {(key: string, label: string, hint: string, attributes: Record<string, string>) => Setting} */
const limit = (key, label, hint, attributes) => ({ path: ['budget', key], label, hint, kind: 'number', attributes });

export const BUDGET = [
  limit('min_sqnr_db', 'Least SQNR (dB)', 'Signal to noise, of any output.', {}),
  limit('min_top1_agreement', 'Least top-1 agreement', 'With the source, such as 0.99.', { min: '0', max: '1' }),
  limit('max_accuracy_drop', 'Most accuracy drop', '0.01 is one point. Needs labels.', { min: '0' }),
  limit('max_kl', 'Most KL divergence', 'Of class scores, such as 0.005.', { min: '0' }),
  limit('min_cosine', 'Least cosine', 'Of embeddings, such as 0.999.', { max: '1' }),
  limit('max_perplexity_ratio', 'Most perplexity ratio', 'Of a language model, such as 1.02.', { min: '1' }),
];

/** @type {Setting[]} */
export const PHOTOS = [
  { path: ['preprocess', 'resize'], label: 'Resize', kind: 'numbers', hint: 'The shorter side, or height, width.' },
  { path: ['preprocess', 'crop'], label: 'Crop', kind: 'numbers', hint: 'The centre: a side, or height, width.' },
  { path: ['preprocess', 'mean'], label: 'Mean', kind: 'numbers', hint: 'Such as 0.485, 0.456, 0.406.' },
  { path: ['preprocess', 'std'], label: 'Standard deviation', kind: 'numbers', hint: 'Such as 0.229, 0.224, 0.225.' },
  {
    path: ['preprocess', 'channel_order'],
    label: 'Channel order',
    choices: { auto: 'auto', rgb: 'RGB', bgr: 'BGR', grey: 'grey' },
  },
  { path: ['preprocess', 'layout'], label: 'Layout', choices: { auto: 'auto', nchw: 'NCHW', nhwc: 'NHWC' } },
];

/** @type {Setting[]} */
export const LABELS = [
  { path: ['tags'], label: 'Tags', kind: 'words', hint: 'To find the job by, with commas between.' },
  { path: ['name'], label: 'Name', hint: 'Serves the result under it, if the job succeeds.', attributes: NAME_RULE },
];
