'use strict';
// Delivers the results that other threads post to this thread's completion queue. Each carries its call's id.

const { failureOf, native } = require('./native');

/** @import { Deadline } from '../base/deadline' */
/** @import { InstanceState } from '../state/instance-state' */
/** @import { Completion, Failure } from './exports' */
/** @typedef {(completion: Completion) => void} Listener */

/** @type {Map<number, { listener: Listener, instance: InstanceState | undefined }>} By the call's id. */
const listeners = new Map();
let lastCallId = 0;
/** How many calls keep Node.js alive for their completions. */
let eventLoopHolds = 0;

const queue = native.createCompletionQueue(() => {
  for (const taken of native.takeCompletions(queue)) deliver(typeof taken === 'number' ? { callId: taken } : taken);
});

/** @param {Completion} completion */
function deliver(completion) {
  const registered = listeners.get(completion.callId);
  listeners.delete(completion.callId);
  registered?.listener(completion);
}

function newCallId() {
  do lastCallId = (lastCallId + 1) % 2 ** 30;
  while (listeners.has(lastCallId));
  return lastCallId;
}

/**
 * Has `listener` called once, with the call's completion. That alone does not keep Node.js alive.
 * @param {number} callId
 * @param {Listener} listener
 * @param {InstanceState} [instance] If this shuts down first, the listener gets a failure.
 */
function listen(callId, listener, instance) {
  listeners.set(callId, { listener, instance });
}

/**
 * False if the listener has been called already.
 * @param {number} callId
 */
function stopListening(callId) {
  return listeners.delete(callId);
}

/**
 * Fails the listeners of an instance that has shut down, whose completions will never come.
 * @param {InstanceState} closed
 */
function failListeners(closed) {
  const message = 'the instance was shut down before the work finished';
  for (const [callId, { instance }] of listeners) {
    if (instance === closed) deliver({ callId, failure: { code: 'CUHOLD_ERR_CLOSED', message } });
  }
}

/** Keeps Node.js alive until `releaseEventLoop`. */
function holdEventLoop() {
  if (eventLoopHolds++ === 0) native.keepAlive(queue, true);
}

function releaseEventLoop() {
  if (--eventLoopHolds === 0) native.keepAlive(queue, false);
}

function isAnyCompletionAwaited() {
  return eventLoopHolds > 0;
}

/**
 * Waits for a completion, and keeps Node.js alive meanwhile.
 * @param {Promise<Completion>} completion
 * @param {Pick<Deadline, 'race'>} deadline
 * @param {() => void} giveUp Called if the deadline or its signal comes first.
 */
async function receive(completion, deadline, giveUp) {
  holdEventLoop();
  try {
    return await deadline.race(completion);
  } catch (error) {
    giveUp();
    throw error;
  } finally {
    releaseEventLoop();
  }
}

/** @param {Failure} failure */
function toError({ code, message }) {
  return failureOf(code, message);
}

module.exports = {
  failListeners,
  holdEventLoop,
  isAnyCompletionAwaited,
  listen,
  newCallId,
  queue,
  receive,
  releaseEventLoop,
  stopListening,
  toError,
};
