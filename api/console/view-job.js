// #/jobs/ID shows a job, and follows it to its end.

import { get, send } from './api.js';
import { repeatCommand } from './curl.js';
import { announce, fill, make } from './dom.js';
import { follow, isLive } from './events.js';
import { layerCounts, machine } from './figures.js';
import { duration, shortId } from './format.js';
import { result, verdict } from './outcome.js';
import {
  attempt, button, card, copyButton, facts, failure, fileId, fold, heading, listing, nameLink, stateBadge,
  tagLinks, time,
} from './parts.js';

/** @type {Record<string, string>} */
const STAGES = {
  load: 'Loading the model',
  prepare: 'Preparing the graph',
  plan: 'Planning the layers',
  analyse: 'Analysing the layers',
  search: 'Searching for the best plan',
  emit: 'Writing the model',
  verify: 'Checking the result against the source',
};

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 * @returns {Promise<JobReport | null>}
 */
export async function reportOf(job, signal) {
  return job.result && get(`jobs/${job.id}/report`, signal);
}

/**
 * @param {Job} job
 * @param {JobReport | null} report
 * @returns {HTMLElement}
 */
function details(job, report) {
  const { inputs, config } = job;
  return card('Details', facts({
    Precision: config.precision,
    Layers: report && layerCounts(report),
    Name: job.result?.version ? [nameLink(config.name), `, version ${job.result.version}`] : config.name,
    Created: time(job.created_at),
    Took: job.started_at && job.finished_at && duration(job),
    Attempts: job.attempts > 1 && String(job.attempts),
    'Timed on': report?.latency_ms && machine(report),
    Job: fileId(job.id),
    Source: inputs.model && fileId(inputs.model),
    Data: inputs.calibration && fileId(inputs.calibration),
    Validation: inputs.validation && fileId(inputs.validation),
    Result: job.result && fileId(job.result.model),
  }));
}

/**
 * @param {string} id
 * @returns {{element: HTMLElement, show: (job: Job) => void}}
 */
function progressCard(id) {
  const stage = make('span', { role: 'status' });
  const bar = make('progress', { 'aria-label': 'Progress' });
  const alert = make('div', { role: 'alert' });
  const stop = () => send('POST', `jobs/${id}/cancel`);
  const cancel = button('Cancel the job', () => attempt(cancel, alert, 'The job was not cancelled', stop));
  return {
    element: card(null, make('div', { class: 'row apart' }, stage, cancel), bar, alert),
    show(job) {
      const text = job.state === 'queued' ? 'Waiting for a worker' : STAGES[job.stage ?? 'load'] ?? job.stage;
      if (stage.textContent !== text) fill(stage, text);
      bar.value = job.progress;
    },
  };
}

/** @type {View} */
export async function jobView({ id, signal }) {
  /** @type {Job} */
  const first = await get(`jobs/${id}`, signal);
  const title = `Job ${shortId(first.id)}`;
  const top = heading(title);
  const badge = make('span');
  const body = make('div', { class: 'stack' });

  /** @type {(job: Job) => Promise<void>} */
  const showEnd = async (job) => {
    const report = await reportOf(job, signal);
    const hadFocus = body.contains(document.activeElement);
    fill(badge, stateBadge(job));
    fill(body, verdict(job, report), result(job, report), details(job, report));
    if (hadFocus) top.focus();
  };

  /** @type {() => Promise<void>} */
  const watch = async () => {
    const progress = progressCard(id);
    /** @type {(job: Job) => void} */
    const showChange = (job) => {
      fill(badge, stateBadge(job));
      progress.show(job);
    };
    fill(body, progress.element, details(first, null));
    showChange(first);
    const job = await follow(id, showChange, signal);
    await showEnd(job);
    announce(`${title}: ${job.state}`);
  };

  if (isLive(first)) watch().catch((error) => fill(body, failure('The job cannot be followed', error)));
  else await showEnd(first);

  const command = listing(repeatCommand(first));
  const content = [
    make('div', { class: 'row' }, top, badge, tagLinks(first)),
    body,
    fold('The config, with its defaults', listing(JSON.stringify(first.config, null, 2))),
    fold('The same with curl', command, copyButton(command)),
  ];
  return { title, content };
}
