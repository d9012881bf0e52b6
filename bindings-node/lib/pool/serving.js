'use strict';
// Serving a pool to other processes.

const { call } = require('../addon/calls');
const { native } = require('../addon/native');
const { clearInterval, setInterval } = require('../base/builtins');
const { MAX_U32, checkInteger, checkOptions } = require('../base/check');
const { DEADLINE_OPTIONS, MAX_MS } = require('../base/deadline');
const { invalid, show, within } = require('../base/errors');
const { checkSocketPath } = require('../base/socket-path');
const { openResourceOf } = require('../state/handle');
const { holding } = require('../state/resource');

/** @import { Deadline } from '../base/deadline' */
/** @import * as api from '../cuhold' */
/** @import { InstanceState } from '../state/instance-state' */
/** @import { Resource } from '../state/resource' */
/** @import { PoolQueue } from './queue' */

const LISTEN_OPTIONS = ['jobs', 'group', 'maxClients', 'clientRuns', 'clientBytes', ...DEADLINE_OPTIONS];

/** @type {Map<Resource, NodeJS.Timeout>} The pools that listen. Each one's timer keeps it, and Node.js, alive. */
const listening = new Map();

/**
 * @param {unknown} jobs
 * @returns {{ name: string, id: bigint, job: Resource }[]}
 */
function checkJobs(jobs) {
  // A Map, an array or a single job would otherwise pass for no jobs, or for jobs with numbers for names.
  const isObject = typeof jobs === 'object' && jobs !== null;
  if (!isObject || Object.getPrototypeOf(Object.getPrototypeOf(jobs) ?? Object.prototype) !== null) {
    throw invalid(`the jobs must be a plain object that names each, such as { search }; not ${show(jobs)}`);
  }
  return Object.entries(jobs).map(([name, value]) => {
    try {
      const job = openResourceOf(value, 'job');
      return { name, id: job.id, job };
    } catch (error) {
      throw within(`the job ${show(name)}`, error);
    }
  });
}

/** @param {unknown} group */
function checkGroup(group) {
  if (group === undefined || typeof group === 'string') return group;
  return String(checkInteger(group, 'a group that is not a name', 0, MAX_U32));
}

/**
 * Does `action` after the backlog's writes and sets, so that no client runs a job that is yet to get its data.
 * @param {PoolQueue} queue
 * @param {Deadline} deadline
 * @param {() => void} action
 */
function afterBacklog(queue, deadline, action) {
  if (!queue.hasBacklog) return action();
  const place = () => {
    action();
    return true;
  };
  return queue.inTurn({ place, wait: async () => {} }, [], deadline);
}

/**
 * @param {api.Pool} owner
 * @param {PoolQueue} queue
 * @param {string | URL | null} path
 * @param {api.ListenOptions} options
 */
async function listen(owner, queue, path, options) {
  const pool = openResourceOf(owner, 'pool');
  checkOptions(options, LISTEN_OPTIONS);
  const { jobs = {}, group, maxClients, clientRuns, clientBytes } = options;
  const settings = {
    path: path === null ? undefined : checkSocketPath(path, 'null'),
    jobs: checkJobs(jobs),
    group: checkGroup(group),
    maxClients: maxClients === undefined ? 0 : checkInteger(maxClients, 'maxClients', 1, 4096),
    clientRuns: clientRuns === undefined ? 0 : checkInteger(clientRuns, 'clientRuns', 1, 4096),
    clientBytes: clientBytes === undefined ? 0 : checkInteger(clientBytes, 'clientBytes', 1, 2 ** 36),
  };
  const deadline = pool.gpu.instance.deadline('starting to listen', options);
  const stop = () => native.poolStopListening(pool.id);
  await holding([pool, ...settings.jobs.map(({ job }) => job)], async () => {
    await afterBacklog(queue, deadline, () => {});
    openResourceOf(owner, 'pool');
    await call(deadline, (completions, callId) => native.poolListen(completions, callId, pool.id, settings), stop);
    // It may have been closed meanwhile, and its jobs would then keep the socket.
    if (pool.closed || pool.gpu.instance.closed) stop();
    openResourceOf(owner, 'pool');
    listening.set(pool, setInterval(() => owner, MAX_MS));
  });
}

/**
 * @param {PoolQueue} queue
 * @param {unknown} jobs
 * @param {Deadline} deadline
 */
function publish(queue, jobs, deadline) {
  const { pool } = queue;
  const named = checkJobs(jobs);
  return holding([pool, ...named.map(({ job }) => job)], async () => {
    await afterBacklog(queue, deadline, () => {
      // A pool that was closed after the call has no clients to tell.
      if (!pool.closed && !pool.gpu.instance.closed) native.poolPublish(pool.id, named);
    });
  });
}

/** @param {Resource} pool */
function stopListening(pool) {
  if (!listening.has(pool)) return;
  clearInterval(listening.get(pool));
  listening.delete(pool);
  native.poolStopListening(pool.id);
}

/** @param {InstanceState} [instance] By default, every one of this thread's. */
function stopAllListening(instance) {
  for (const pool of listening.keys()) {
    if (instance === undefined || pool.gpu.instance === instance) stopListening(pool);
  }
}

module.exports = { listen, publish, stopAllListening, stopListening };
