'use strict';
// Promises for what finishes on other threads. Node.js stays alive for as long as one of them is awaited.

const { clockMs } = require('./builtins');
const { failureOf, native } = require('./native');
const { sliceLeftUs } = require('./slice');

/** @import { Letter } from './addon' */
/** @import { Deadline } from './deadline' */
/** @import { Owner } from './owner' */
/** @import { Slot } from './slot' */
/** @typedef {{ deliver: (letter: Letter) => void, watcher?: Owner }} Recipient */

/** About what a wake-up from another thread costs. */
const POLL_MS = 0.05;
const WHEN = {
  done: native.WHEN_DONE,
  room: native.WHEN_ROOM,
  lost: native.WHEN_LOST,
  restarted: native.WHEN_RESTARTED,
};

/** @type {Map<number, Recipient>} */
const expected = new Map();
let lastTicket = 0;
let awaited = 0;

const inbox = native.openInbox(() => {
  for (const letter of native.takeLetters(inbox)) deliver(typeof letter === 'number' ? { ticket: letter } : letter);
});

/** @param {Letter} letter */
function deliver(letter) {
  expected.get(letter.ticket)?.deliver(letter);
  expected.delete(letter.ticket);
}

function newTicket() {
  do lastTicket = (lastTicket + 1) % 2 ** 30;
  while (expected.has(lastTicket));
  return lastTicket;
}

/**
 * @param {number} ticket
 * @param {Owner} [watcher]
 * @returns {Promise<Letter>}
 */
function expect(ticket, watcher) {
  return new Promise((deliver) => expected.set(ticket, { deliver, watcher }));
}

function beginAwaiting() {
  if (awaited++ === 0) native.keepAlive(inbox, true);
}

function endAwaiting() {
  if (--awaited === 0) native.keepAlive(inbox, false);
}

/**
 * Has a letter delivered, without a promise, when the handle is done. Gives its ticket, and keeps Node.js alive until
 * that is given to `forget`.
 * @param {bigint} id
 * @param {Recipient} recipient
 */
function subscribe(id, recipient) {
  const ticket = newTicket();
  native.watch(inbox, ticket, id, WHEN.done);
  expected.set(ticket, recipient);
  beginAwaiting();
  return ticket;
}

/** @param {number} ticket */
function forget(ticket) {
  expected.delete(ticket);
  endAwaiting();
}

/**
 * @param {Promise<Letter>} letter
 * @param {Deadline} deadline
 * @param {() => void} giveUp
 */
async function receive(letter, deadline, giveUp) {
  beginAwaiting();
  try {
    return await deadline.race(letter);
  } catch (error) {
    giveUp();
    throw error;
  } finally {
    endAwaiting();
  }
}

/** @param {NonNullable<Letter['failure']>} failure */
function toError({ code, message }) {
  return failureOf(code, message);
}

/**
 * Makes a call on the addon's threads, and gives its letter. A handle that comes too late is closed.
 * @param {Deadline} deadline
 * @param {(inbox: number, ticket: number) => unknown} start It may give a handle, in place of a letter.
 * @returns {Letter | Promise<Letter>}
 */
function send(deadline, start) {
  const ticket = newTicket();
  const value = start(inbox, ticket);
  if (typeof value === 'bigint') return { ticket, value };
  const letter = expect(ticket);
  return receive(letter, deadline, () => {
    native.cancelCall(inbox, ticket);
    letter.then(({ value }) => typeof value === 'bigint' && native.close(value));
  });
}

/**
 * The same, giving its value.
 * @param {Deadline} deadline
 * @param {(inbox: number, ticket: number) => void} start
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
 * @param {(inbox: number, ticket: number) => void} start
 */
async function callWithLog(deadline, start) {
  const { value, failure, log = '' } = await send(deadline, start);
  if (failure) throw Object.assign(toError(failure), log && { log });
  return { value, log };
}

/**
 * The same, giving a handle.
 * @param {Owner} owner
 * @param {Deadline} deadline
 * @param {(inbox: number, ticket: number) => void} start
 * @returns {Promise<bigint>}
 */
async function make(owner, deadline, start) {
  const id = await call(deadline, start);
  // A shutdown that began meanwhile destroys what was made.
  owner.checkOpen();
  return id;
}

/**
 * Resolves when the condition holds for the handle `id`. A failure that comes too late is left with `slot`.
 * @param {Slot} slot
 * @param {bigint} id
 * @param {'done' | 'room'} when
 * @param {Deadline} deadline
 */
async function watch(slot, id, when, deadline) {
  const ticket = newTicket();
  const handle = native.watch(inbox, ticket, id, WHEN[when]);
  const letter = expect(ticket, slot.gpu.owner);
  const { failure } = await receive(letter, deadline, () => {
    if (native.close(handle)) expected.delete(ticket);
    else letter.then(({ failure }) => failure && slot.keepFailure(toError(failure)));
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
  const ticket = newTicket();
  const handle = native.watch(inbox, ticket, device, WHEN[when]);
  expected.set(ticket, { deliver: listener });
  return () => {
    native.close(handle);
    expected.delete(ticket);
  };
}

/**
 * Fails the watches that a shutdown has left, which will never fire.
 * @param {Owner} owner
 */
function failWatches(owner) {
  const message = 'the instance was shut down before the work finished';
  for (const [ticket, { watcher }] of expected) {
    if (watcher === owner) deliver({ ticket, failure: { code: 'CUHOLD_ERR_CLOSED', message } });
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
  for (const end = clockMs() + POLL_MS; clockMs() < end; ) {
    if (attempt()) return true;
  }
  return false;
}

module.exports = {
  POLL_MS,
  call,
  callWithLog,
  failWatches,
  forget,
  inbox,
  make,
  newTicket,
  notify,
  poll,
  pollUs,
  subscribe,
  toError,
  watch,
};
