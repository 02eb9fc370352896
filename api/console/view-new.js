// #/ starts a job. The form outlives the view, so its files stay for the next job, and an upload goes on meanwhile.

import { upload } from './api.js';
import { ConfigEditor, parseObject } from './config.js';
import { uploadCommand } from './curl.js';
import { announce, fill, make } from './dom.js';
import { PREPROCESSOR, needPacking, rootsOf } from './files.js';
import { bytes } from './format.js';
import { attempt, button, card, copyButton, fold, heading, jobLink, listing, notice } from './parts.js';
import { Picker } from './picker.js';
import { BUDGET, LABELS, PHOTOS, PRECISION } from './settings.js';
import { tar } from './tar.js';

const editor = new ConfigEditor(() => {
  showPreprocessor();
  showCommand();
});

const model = new Picker(
  { name: 'model', title: 'Model', hint: 'An .onnx file, with its external data if it has any.' },
  { onChange: tagByModel, onPreprocessor });
const calibration = new Picker(
  { name: 'calibration', title: 'Data', hint: 'A few hundred typical samples: photos, a table or arrays.' },
  { onChange: showCommand, onPreprocessor });
const validation = new Picker(
  { name: 'validation', title: 'Validation data', hint: 'It judges the result, in place of held-out data.' },
  { onChange: showCommand, onPreprocessor });

/** The JSON of the last preprocessor's config that was dropped. */
let preprocessor = '';
const preprocessorNote = make('div', { class: 'row', hidden: true },
  make('small', {}, `Photos are prepared as ${PREPROCESSOR} says.`),
  button('Forget that file', forgetPreprocessor, 'quiet'));
const photoFields = make('fieldset', {}, editor.fields(PHOTOS));

const command = listing('');
const alert = make('div', { role: 'alert' });
const start = make('button', { class: 'primary' }, 'Start the job');

/** @type {AbortController | null} */
let transfer = null;
const bar = make('progress', { 'aria-label': 'Upload' });
const amount = make('span');
const cancel = button('Cancel the upload', () => transfer?.abort());
const progress = card(null, make('div', { class: 'row apart' }, amount, cancel), bar);
progress.hidden = true;

const fieldset = make('fieldset', { class: 'stack' },
  card(null, make('div', { class: 'grid' }, model.element, calibration.element), preprocessorNote),
  card(null, editor.fields(PRECISION), editor.fields(LABELS)),
  card('Accuracy budget',
    make('small', {}, 'A result that misses it fails the job. With no limits, auto keeps an SQNR of 20 dB and, ' +
      'on class scores, a KL divergence of 0.02.'),
    editor.fields(BUDGET)),
  fold('Preparing photos',
    make('small', {}, `As the model was trained. Or drop its ${PREPROCESSOR} with the model or the data.`),
    photoFields),
  fold('Separate validation data', validation.element),
  fold('The config as JSON', editor.jsonField()),
  fold('The same with curl',
    make('small', {}, 'Run it in the folder where you chose the files.'), command, copyButton(command)));

const form = make('form', { class: 'stack', submit: onSubmit },
  fieldset, make('div', { class: 'ending stack' }, alert, progress, make('div', {}, start)));

// The browser cannot point at a wrong field that is folded away.
form.addEventListener('invalid', (event) => {
  /** @type {Element} */ (event.target).closest('details')?.setAttribute('open', '');
}, { capture: true });

addEventListener('beforeunload', (event) => {
  if (transfer) event.preventDefault();
});

/** @returns {Picker[]} */
function chosenInputs() {
  return [model, calibration, validation].filter(({ files }) => files.length > 0);
}

/** @returns {void} */
function showCommand() {
  if (model.files.length === 0) fill(command, '# Choose a model first.');
  else fill(command, editor.isValid ? uploadCommand(chosenInputs(), editor.value) : '# Mend the config first.');
}

let modelTag = '';

/**
 * A job knows its model only by id, so the file's name becomes a tag, unless the user has given others.
 * @returns {void}
 */
function tagByModel() {
  showCommand();
  if (!editor.isValid || String(editor.value.tags ?? modelTag) !== modelTag) return;
  modelTag = (rootsOf(model.files)[0] ?? '').replace(/\.(onnx|tar|tar\.gz|tgz|zip)$/i, '');
  editor.set(['tags'], modelTag ? [modelTag] : undefined);
}

/**
 * @param {File} file
 * @returns {Promise<void>}
 */
async function onPreprocessor(file) {
  const settings = parseObject(await file.text(), file.name);
  preprocessor = JSON.stringify(settings);
  editor.set(['preprocess'], settings);
  announce(`${file.name} is now part of the config`);
}

/**
 * Its keys are not those of the fields, and the two do not mix.
 * @returns {void}
 */
function showPreprocessor() {
  photoFields.disabled = editor.isValid && JSON.stringify(editor.value.preprocess) === preprocessor;
  preprocessorNote.hidden = !photoFields.disabled;
}

/** @returns {void} */
function forgetPreprocessor() {
  editor.set(['preprocess'], undefined);
  form.querySelector('select')?.focus();
}

/**
 * @param {number} sent
 * @param {number} total
 * @returns {void}
 */
function showProgress(sent, total) {
  bar.value = sent / total;
  fill(amount, sent < total ? `Uploading: ${bytes(sent)} of ${bytes(total)}` : 'The service is checking the files…');
  // Once everything is sent, hanging up would not stop the job from being made.
  cancel.hidden = sent === total;
}

/** @returns {Promise<Job>} */
async function sendForm() {
  const parts = new FormData();
  parts.set('config', JSON.stringify(editor.value));
  for (const { name, files } of chosenInputs()) parts.set(name, needPacking(files) ? tar(files) : files[0].file, name);

  transfer = new AbortController();
  bar.value = 0;
  fill(amount, 'Uploading…');
  announce('Uploading');
  cancel.hidden = progress.hidden = false;
  fieldset.disabled = true;
  cancel.focus();
  try {
    return await upload('quantize', parts, showProgress, transfer.signal);
  } finally {
    if (transfer.signal.aborted) announce('The upload was cancelled');
    transfer = null;
    progress.hidden = true;
    fieldset.disabled = false;
    start.focus();
  }
}

/**
 * @param {SubmitEvent} event
 * @returns {void}
 */
function onSubmit(event) {
  event.preventDefault();
  if (model.files.length === 0) return model.demand('A job needs a model.');
  attempt(start, alert, 'The job was not started', async () => {
    const job = await sendForm();
    if (form.isConnected) location.hash = `#/jobs/${job.id}`;
    else fill(alert, notice('good', 'The upload has finished', 'Its job is ', jobLink(job), '.'));
  });
}

/** @type {View} */
export async function newJobView() {
  showCommand();
  return { title: 'New job', content: [heading('New job'), form] };
}
