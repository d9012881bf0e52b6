'use strict';
// Watches: the library says when a condition holds for a handle, and no thread waits for it.

const { listen, newCallId, queue, receive, stopListening, toError } = require('./completions');
const abi = require('./constants');
const { native } = require('./native');
const { noteWakeUp } = require('./poll');

/** @import { Deadline } from '../base/deadline' */
/** @import { InstanceState } from '../state/instance-state' */
/** @import { Resource } from '../state/resource' */
/** @import { Listener } from './completions' */
/** @import { Completion } from './exports' */

const CONDITIONS = {
  done: abi.CUHOLD_WHEN_DONE,
  room: abi.CUHOLD_WHEN_ROOM,
  lost: abi.CUHOLD_WHEN_LOST,
  restoring: abi.CUHOLD_WHEN_RESTORING,
  restarted: abi.CUHOLD_WHEN_RESTARTED,
};

/** Calls its listener once. It does not keep Node.js alive. */
class Watch {
  #callId = newCallId();
  #handle;

  /**
   * @param {bigint} id The handle to watch.
   * @param {keyof typeof CONDITIONS} condition
   * @param {Listener} listener
   * @param {InstanceState} [instance] If this shuts down first, the listener gets a failure.
   */
  constructor(id, condition, listener, instance) {
    this.#handle = native.watch(queue, this.#callId, id, CONDITIONS[condition]);
    listen(this.#callId, listener, instance);
  }

  /** The listener is not called after this, even if the watch has fired. */
  close() {
    if (stopListening(this.#callId)) native.close(this.#handle);
  }

  /**
   * For a watch for 'restoring' that has fired: lets the restart go on, or fails this try of it.
   * @param {string} [failure]
   */
  reportRestored(failure) {
    native.reportRestored(this.#handle, failure);
  }

  /** False if the watch has fired, and then the listener still gets its completion. */
  closeUnlessFired() {
    if (!native.close(this.#handle)) return false;
    stopListening(this.#callId);
    return true;
  }
}

/**
 * Resolves when the condition holds for the handle `id`. A failure that comes too late is kept by `resource`.
 * @param {Resource} resource
 * @param {bigint} id
 * @param {'done' | 'room'} condition
 * @param {Pick<Deadline, 'race'>} deadline
 */
async function waitUntil(resource, id, condition, deadline) {
  /** @type {Listener} */
  let deliver = () => {};
  /** @type {Promise<Completion>} */
  const completion = new Promise((resolve) => (deliver = resolve));
  const watch = new Watch(id, condition, deliver, resource.gpu.instance);
  const { failure } = await receive(completion, deadline, () => {
    if (watch.closeUnlessFired()) return;
    completion.then((late) => {
      if (late.failure) resource.keepFailure(toError(late.failure));
    });
  });
  noteWakeUp();
  if (failure) throw toError(failure);
}

module.exports = { Watch, waitUntil };
