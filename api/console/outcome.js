// How a job has ended: its verdict, and what can be seen of its result and done with it.

import { send } from './api.js';
import { fill, make } from './dom.js';
import { download } from './download.js';
import { fidelity, figure, labelOf, latency, limit, measuresIn, size } from './figures.js';
import { count } from './format.js';
import { attempt, button, card, field, nameLink, notice, table } from './parts.js';
import { NAME_RULE } from './settings.js';

/**
 * @param {Job} job
 * @param {JobReport | null} report
 * @returns {HTMLElement}
 */
export function verdict({ error }, report) {
  if (error) return notice('bad', 'The job failed', error.detail, ' ', make('code', {}, `(${error.code})`));
  if (!report) return notice('plain', 'The job was cancelled');
  if (report.budget) return notice('good', 'The budget is met');
  if (report.fidelity) return notice('plain', 'The model is ready', 'There was no budget, so judge it by the figures.');
  return notice('warning', 'The model is ready, but not measured', 'Give a job data to see what it costs in accuracy.');
}

/**
 * @param {string} title
 * @param {import('./figures.js').Headline} headline
 * @returns {HTMLElement}
 */
function tile(title, { value, note }) {
  return make('section', { class: 'card stack tile' },
    make('h2', {}, title), make('p', {}, value), make('small', {}, note));
}

/**
 * @param {Job} job
 * @returns {Content}
 */
function actions({ id }) {
  const alert = make('div', { role: 'alert' });
  /** @type {(label: string, route: string, name: string, style?: 'primary') => HTMLElement} */
  const saver = (label, route, name, style) => {
    const save = () => download(`jobs/${id}/${route}`, name);
    const control = button(label, () => attempt(control, alert, 'The download failed', save), style);
    return control;
  };
  return [
    make('div', { class: 'row' },
      saver('Download the model', 'model', 'model.onnx', 'primary'),
      make('a', { class: 'button', href: `#/jobs/${id}/report` }, 'Open the report'),
      saver('Download report.html', 'report.html', 'report.html'),
      saver('Download report.json', 'report', 'report.json')),
    alert,
  ];
}

/**
 * @param {JobReport} report
 * @returns {Content}
 */
function warnings({ warnings: texts }) {
  return texts.length > 0 &&
    notice('warning', count(texts.length, 'warning'), make('ul', {}, texts.map((text) => make('li', {}, text))));
}

/**
 * @param {JobReport} report
 * @returns {Content}
 */
function budget({ budget: gate }) {
  if (!gate) return null;
  const rows = Object.entries(gate.limits).map(([key, bound]) => {
    const value = gate.values[key];
    const isMet = value !== null && (key.startsWith('min_') ? value >= Number(bound) : value <= Number(bound));
    const badge = make('span', { class: `badge ${isMet ? 'good' : 'bad'}` }, isMet ? 'met' : 'missed');
    return [labelOf(key), limit(key, bound), figure(key, value), badge];
  });
  return card('Budget', table('Budget', ['Measure', 'Limit', 'Result', 'Verdict'], rows));
}

/**
 * @param {JobReport} report
 * @returns {Content}
 */
function outputs(report) {
  if (!report.fidelity) return null;
  const keys = measuresIn([report]);
  const rows = Object.entries(report.fidelity.outputs).map(([name, figures]) =>
    [make('code', {}, name), ...keys.map((key) => make('span', { class: 'figure' }, figure(key, figures[key])))]);
  const headings = ['Output', ...keys.map(labelOf)];
  return card('Outputs, against the source', table('Outputs', headings, rows, { style: 'short' }));
}

/**
 * @param {string} model
 * @returns {HTMLElement}
 */
function promotion(model) {
  const input = make('input', { name: 'promote', required: true, autocomplete: 'off', ...NAME_RULE });
  const control = make('button', {}, 'Promote');
  const alert = make('div', { role: 'alert' });
  const promote = async () => {
    /** @type {Name} */
    const { name, version } = await send('PUT', `names/${input.value}`, { model });
    fill(alert, notice('good', 'Promoted', 'It is version ', String(version), ' of ', nameLink(name), '.'));
  };
  /** @type {(event: SubmitEvent) => void} */
  const submit = (event) => {
    event.preventDefault();
    attempt(control, alert, 'It was not promoted', promote);
  };
  return card('Promote',
    make('small', {}, 'Whoever asks for the name gets this model from then on. The name keeps its earlier versions.'),
    make('form', { class: 'row fields', submit }, field('Name', input), control),
    alert);
}

/**
 * @param {Job} job
 * @param {JobReport | null} report
 * @returns {Content}
 */
export function result(job, report) {
  return job.result && report && [
    make('div', { class: 'grid' },
      tile('Size', size(report)), tile('Latency', latency(report)), tile('Signal to noise', fidelity(report))),
    warnings(report),
    actions(job),
    budget(report),
    outputs(report),
    promotion(job.result.model),
  ];
}
