// #/compare?jobs=ID,ID shows jobs side by side.

import { get } from './api.js';
import { make } from './dom.js';
import { labelOf, latency, layerCounts, machine, measuresIn, size, worst } from './figures.js';
import { NONE, duration, shortId } from './format.js';
import { card, heading, jobLink, notice, stateBadge, table, tagLinks } from './parts.js';
import { reportOf } from './view-job.js';

/** @typedef {{job: Job, report: JobReport | null}} Column */

/** They have rows of their own. */
const SHOWN_KEYS = ['precision', 'tags'];

/**
 * @param {string} label
 * @param {Content[]} cells
 * @returns {Content[]}
 */
function row(label, cells) {
  return [make('small', {}, label), ...cells.map((cell) => cell || NONE)];
}

/**
 * @param {import('./figures.js').Headline} headline
 * @returns {Content}
 */
function withNote({ value, note }) {
  return [make('div', {}, value), make('small', {}, note)];
}

/**
 * @param {Column[]} columns
 * @returns {Content[][]}
 */
function resultRows(columns) {
  /** @type {(label: string, show: (job: Job) => Content) => Content[]} */
  const ofJobs = (label, show) => row(label, columns.map(({ job }) => show(job)));
  /** @type {(label: string, show: (report: JobReport) => Content) => Content[]} */
  const ofReports = (label, show) => row(label, columns.map(({ report }) => report && show(report)));
  const measures = measuresIn(columns.flatMap(({ report }) => report ?? []));
  return [
    ofJobs('State', (job) => [stateBadge(job), job.error && make('div', {}, make('small', {}, job.error.code))]),
    ofJobs('Tags', tagLinks),
    ofJobs('Precision', ({ config }) => config.precision),
    ofReports('Layers', layerCounts),
    ofReports('Size', (report) => withNote(size(report))),
    ofReports('Latency', (report) => withNote(latency(report))),
    ...measures.map((key) => ofReports(labelOf(key), (report) => worst(report, key))),
    ofReports('Budget', ({ budget }) => budget && (budget.met ? 'met' : 'missed')),
    ofReports('Warnings', ({ warnings }) => String(warnings.length)),
    ofJobs('Took', duration),
  ];
}

/**
 * The inputs and keys of the config in which the jobs are not all alike.
 * @param {Column[]} columns
 * @returns {Content[][]}
 */
function differenceRows(columns) {
  const jobs = columns.map(({ job }) => job);
  const inputKeys = Object.keys(jobs[0].inputs);
  const keys = new Set(jobs.flatMap(({ config }) => Object.keys(config)).filter((key) => !SHOWN_KEYS.includes(key)));
  /** @type {(label: string, texts: (string | undefined)[]) => Content[][]} */
  const ifDifferent = (label, texts) => {
    if (new Set(texts).size === 1) return [];
    return [row(label, texts.map((text) => text && make('code', { class: 'clipped' }, text)))];
  };
  return [
    ...inputKeys.flatMap((key) => ifDifferent(key, jobs.map(({ inputs }) => shortId(inputs[key] ?? '')))),
    ...[...keys].flatMap((key) => ifDifferent(key, jobs.map(({ config }) => JSON.stringify(config[key], null, 1)))),
  ];
}

/**
 * @param {Column[]} columns
 * @returns {Content}
 */
function caveat(columns) {
  const machines = new Set(columns.flatMap(({ report }) => (report?.latency_ms ? machine(report) : [])));
  return machines.size > 1 && notice('warning', 'The latencies are from different machines', [...machines].join('; '));
}

/** @type {View} */
export async function compareView({ query, signal }) {
  const ids = query.get('jobs')?.match(/\w+/g);
  if (!ids) throw new Error('This address names no jobs. Tick some in the list of jobs.');
  const columns = await Promise.all(ids.map(async (id) => {
    const job = await get(`jobs/${id}`, signal);
    return { job, report: await reportOf(job, signal) };
  }));
  const headings = ['Job', ...columns.map(({ job }) => jobLink(job))];
  const rows = [...resultRows(columns), ...differenceRows(columns)];
  const content = [
    heading('Comparison'),
    caveat(columns),
    card(null, table('Comparison', headings, rows, { style: 'comparison' })),
    make('small', {}, 'Figures are of the worst output. The last rows are the inputs and config keys that differ.'),
  ];
  return { title: 'Comparison', content };
}
