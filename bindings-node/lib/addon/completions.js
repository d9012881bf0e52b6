'use strict';
// Promises for what finishes on other threads. Node.js stays alive for as long as one of them is awaited.

const { clockMs } = require('../base/builtins');
const { sliceLeftUs } = require('../base/slice');
const abi = require('./constants');
const { failureOf, native } = require('./native');

/** @import { Deadline } from '../base/deadline' */
/** @import { InstanceState } from '../state/instance-state' */
/** @import { Resource } from '../state/resource' */
/** @import { Completion } from './exports' */
/** @typedef {{ deliver: (completion: Completion) => void, watcher?: InstanceState }} Recipient */

/** About what a wake-up from another thread costs. */
const POLL_MS = 0.05;
const WHEN = {
  done: abi.CUHOLD_WHEN_DONE,
  room: abi.CUHOLD_WHEN_ROOM,
  lost: abi.CUHOLD_WHEN_LOST,
  restarted: abi.CUHOLD_WHEN_RESTARTED,
};

/** @type {Map<number, Recipient>} */
const expected = new Map();
let lastCallId = 0;
let awaited = 0;

const queue = native.createCompletionQueue(() => {
  for (const completion of native.takeCompletions(queue))
    deliver(typeof completion === 'number' ? { callId: completion } : completion);
});

/** @param {Completion} completion */
function deliver(completion) {
  expected.get(completion.callId)?.deliver(completion);
  expected.delete(completion.callId);
}

function newCallId() {
  do lastCallId = (lastCallId + 1) % 2 ** 30;
  while (expected.has(lastCallId));
  return lastCallId;
}

/**
 * @param {number} callId
 * @param {InstanceState} [watcher]
 * @returns {Promise<Completion>}
 */
function expect(callId, watcher) {
  return new Promise((deliver) => expected.set(callId, { deliver, watcher }));
}

function beginAwaiting() {
  if (awaited++ === 0) native.keepAlive(queue, true);
}

function endAwaiting() {
  if (--awaited === 0) native.keepAlive(queue, false);
}

/**
 * Has a completion delivered, without a promise, when the handle is done. Gives its callId, and keeps Node.js alive until
 * that is given to `forget`.
 * @param {bigint} id
 * @param {Recipient} recipient
 */
function subscribe(id, recipient) {
  const callId = newCallId();
  native.watch(queue, callId, id, WHEN.done);
  expected.set(callId, recipient);
  beginAwaiting();
  return callId;
}

/** @param {number} callId */
function forget(callId) {
  expected.delete(callId);
  endAwaiting();
}

/**
 * @param {Promise<Completion>} completion
 * @param {Deadline} deadline
 * @param {() => void} giveUp
 */
async function receive(completion, deadline, giveUp) {
  beginAwaiting();
  try {
    return await deadline.race(completion);
  } catch (error) {
    giveUp();
    throw error;
  } finally {
    endAwaiting();
  }
}

/** @param {NonNullable<Completion['failure']>} failure */
function toError({ code, message }) {
  return failureOf(code, message);
}

/**
 * Makes a call on the addon's threads, and gives its completion. A handle that comes too late is closed.
 * @param {Deadline} deadline
 * @param {(queue: number, callId: number) => unknown} start It may give a handle, in place of a completion.
 * @returns {Completion | Promise<Completion>}
 */
function send(deadline, start) {
  const callId = newCallId();
  const value = start(queue, callId);
  if (typeof value === 'bigint') return { callId, value };
  const completion = expect(callId);
  return receive(completion, deadline, () => {
    native.cancelCall(queue, callId);
    completion.then(({ value }) => typeof value === 'bigint' && native.close(value));
  });
}

/**
 * The same, giving its value.
 * @param {Deadline} deadline
 * @param {(queue: number, callId: number) => void} start
 */
async function call(deadline, start) {
  const { value, failure } = await send(deadline, start);
  // Only a shutdown has both.
  if (failure) throw Object.assign(toError(failure), value && { report: value });
  return value;
}

/**
 * The same, for a compile.
 * @param {Deadline} deadline
 * @param {(queue: number, callId: number) => void} start
 */
async function callWithLog(deadline, start) {
  const { value, failure, log = '' } = await send(deadline, start);
  if (failure) throw Object.assign(toError(failure), log && { log });
  return { value, log };
}

/**
 * The same, giving a handle.
 * @param {InstanceState} instance
 * @param {Deadline} deadline
 * @param {(queue: number, callId: number) => void} start
 * @returns {Promise<bigint>}
 */
async function callForHandle(instance, deadline, start) {
  const id = await call(deadline, start);
  // A shutdown that began meanwhile destroys what was made.
  instance.checkOpen();
  return id;
}

/**
 * Resolves when the condition holds for the handle `id`. A failure that comes too late is left with `resource`.
 * @param {Resource} resource
 * @param {bigint} id
 * @param {'done' | 'room'} when
 * @param {Deadline} deadline
 */
async function watch(resource, id, when, deadline) {
  const callId = newCallId();
  const handle = native.watch(queue, callId, id, WHEN[when]);
  const completion = expect(callId, resource.gpu.instance);
  const { failure } = await receive(completion, deadline, () => {
    if (native.close(handle)) expected.delete(callId);
    else completion.then(({ failure }) => failure && resource.keepFailure(toError(failure)));
  });
  if (failure) throw toError(failure);
}

/**
 * Calls `listener` once, when the condition holds for the device, without keeping Node.js alive for that. Gives a
 * function that cancels it.
 * @param {bigint} device
 * @param {'lost' | 'restarted'} when
 * @param {() => void} listener
 */
function notify(device, when, listener) {
  const callId = newCallId();
  const handle = native.watch(queue, callId, device, WHEN[when]);
  expected.set(callId, { deliver: listener });
  return () => {
    native.close(handle);
    expected.delete(callId);
  };
}

/**
 * Fails the watches that a shutdown has left, which will never fire.
 * @param {InstanceState} instance
 */
function failWatches(instance) {
  const message = 'the instance was shut down before the work finished';
  for (const [callId, { watcher }] of expected) {
    if (watcher === instance) deliver({ callId, failure: { code: 'CUHOLD_ERR_CLOSED', message } });
  }
}

/** For how many microseconds a call may poll, by the rule below and within the turn's slice. */
function pollUs() {
  return awaited > 0 ? 0 : Math.min(1000 * POLL_MS, sliceLeftUs());
}

/**
 * Tries until `attempt` gives true, for as long as that is cheaper than a watch. While another promise is waiting for
 * a wake-up it tries only once, so many waits cost no more than one.
 * @param {() => boolean} attempt
 */
function poll(attempt) {
  if (attempt()) return true;
  if (awaited > 0) return false;
  for (const end = clockMs() + POLL_MS; clockMs() < end;) {
    if (attempt()) return true;
  }
  return false;
}

module.exports = {
  POLL_MS,
  call,
  callForHandle,
  callWithLog,
  failWatches,
  forget,
  queue,
  newCallId,
  notify,
  poll,
  pollUs,
  subscribe,
  toError,
  watch,
};
