// A report's figures, in words.

import { NONE, bytes, change, count, decimals, milliseconds, threeDigits } from './format.js';

/** @typedef {{label: string, worst: (...values: number[]) => number, show: (value: number) => string}} Measure */

/** @type {Record<string, Measure>} */
const MEASURES = {
  sqnr_db: { label: 'SQNR', worst: Math.min, show: (value) => `${decimals(value, 2)} dB` },
  cosine: { label: 'Cosine', worst: Math.min, show: (value) => decimals(value, 6) },
  top1_agreement: { label: 'Top-1 agreement', worst: Math.min, show: (value) => `${decimals(value * 100, 2)}%` },
  kl: { label: 'KL divergence', worst: Math.max, show: threeDigits },
  accuracy_drop: { label: 'Accuracy drop', worst: Math.max, show: (value) => `${decimals(value * 100, 2)} points` },
  perplexity_ratio: { label: 'Perplexity ratio', worst: Math.max, show: (value) => decimals(value, 4) },
};

/**
 * @param {string} key A figure's, or that of a limit on it.
 * @returns {Measure}
 */
function measureOf(key) {
  return MEASURES[key.replace(/^(min|max)_/, '')] ?? { label: key, worst: Math.max, show: String };
}

/** @type {(key: string) => string} */
export const labelOf = (key) => measureOf(key).label;

/**
 * @param {string} key
 * @param {number | null | undefined} value
 * @returns {string}
 */
export function figure(key, value) {
  if (value === undefined) return NONE;
  return value === null ? 'not finite' : measureOf(key).show(value);
}

/**
 * @param {string} key
 * @param {number | null} value
 * @returns {string}
 */
export function limit(key, value) {
  return `${key.startsWith('min_') ? 'at least' : 'at most'} ${figure(key, value)}`;
}

/** @type {(report: JobReport) => Figures[]} */
const outputsOf = (report) => Object.values(report.fidelity?.outputs ?? {});

/**
 * The measures that any of these reports has.
 * @param {JobReport[]} reports
 * @returns {string[]}
 */
export function measuresIn(reports) {
  const outputs = reports.flatMap(outputsOf);
  return Object.keys(MEASURES).filter((key) => outputs.some((figures) => key in figures));
}

/**
 * @param {JobReport} report
 * @param {string} key
 * @returns {string}
 */
export function worst(report, key) {
  const values = outputsOf(report).filter((figures) => key in figures).map((figures) => figures[key]);
  if (values.length === 0) return NONE;
  if (values.includes(null)) return figure(key, null);
  return figure(key, measureOf(key).worst(...values.map(Number)));
}

/** @typedef {{value: string, note: string}} Headline */

/** @type {Headline} */
const UNMEASURED = { value: NONE, note: 'Not measured' };

/**
 * @param {JobReport} report
 * @returns {Headline}
 */
export function size({ size: { source_bytes, result_bytes } }) {
  const note = `${change(source_bytes, result_bytes, 'smaller', 'larger')}, from ${bytes(source_bytes)}`;
  return { value: bytes(result_bytes), note };
}

/**
 * @param {JobReport} report
 * @returns {Headline}
 */
export function latency({ latency_ms }) {
  const { source, result } = latency_ms ?? {};
  if (!result) return UNMEASURED;
  const note = source ? `${change(source, result, 'faster', 'slower')}, from ${milliseconds(source)}` : '';
  return { value: milliseconds(result), note };
}

/**
 * @param {JobReport} report
 * @returns {Headline}
 */
export function fidelity(report) {
  if (!report.fidelity) return UNMEASURED;
  const { samples, held_out, outputs } = report.fidelity;
  const which = Object.keys(outputs).length > 1 ? 'The worst output, on' : 'On';
  const note = `${which} ${count(samples, held_out ? 'held-out sample' : 'sample')}`;
  return { value: worst(report, 'sqnr_db'), note };
}

/**
 * "290 × int8, 10 × w8"
 * @param {JobReport} report
 * @returns {string}
 */
export function layerCounts({ layers }) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { precision } of layers) counts.set(precision, (counts.get(precision) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]).map(([precision, number]) => `${number} × ${precision}`).join(', ');
}

/**
 * @param {JobReport} report
 * @returns {string}
 */
export function machine({ measured_on: { cpu, device, device_name, threads } }) {
  return device === 'cpu' ? `${cpu}, ${count(threads, 'thread')}` : device_name ?? device;
}
