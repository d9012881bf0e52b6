'use strict';

const { call } = require('../addon/calls');
const { native } = require('../addon/native');
const { poll } = require('../addon/poll');
const { waitUntil } = require('../addon/watch');
const { checkOptions } = require('../base/check');
const { DEADLINE_OPTIONS } = require('../base/deadline');
const { BacklogEntry } = require('../order/backlog');
const { refuseToRecord } = require('../order/recording');
const { submitEvent } = require('../order/submit');
const { waitForEvent } = require('../order/wait');
const { Handle, resourceOf, streamFor } = require('../state/handle');

/** @import * as api from '../cuhold' */

/** @implements {api.Event} */
class Event extends Handle {
  /** @param {api.StreamOptions} options */
  record(options = {}) {
    const event = resourceOf(this, 'event');
    checkOptions(options, ['stream']);
    const stream = streamFor(event, options.stream);
    submitEvent([stream, event], [], () => native.recordEvent(stream.id, event.id));
  }

  /** @param {api.WaitOptions} options */
  async wait(options = {}) {
    const event = resourceOf(this, 'event');
    checkOptions(options, DEADLINE_OPTIONS);
    await waitForEvent(event, event.gpu.instance.deadline('the work before the event', options));
  }

  /**
   * @param {api.Event} start
   * @param {api.WaitOptions} options
   */
  async elapsedSince(start, options = {}) {
    const to = resourceOf(this, 'event');
    const from = resourceOf(start, 'event', to);
    checkOptions(options, DEADLINE_OPTIONS);
    const deadline = to.gpu.instance.deadline('the work before the events', options);
    // The entry lasts until the time is known, so that recording either event again cannot change the answer.
    const entry = new BacklogEntry([], [from, to]);
    try {
      if (entry.earlier) await deadline.race(entry.earlier);
      // Waiting here first keeps a long kernel from occupying one of the addon's threads.
      for (const event of [to, from]) {
        if (!poll(() => native.pollEvent(event.id))) await waitUntil(event, event.id, 'done', deadline);
      }
      return await call(deadline, (queue, callId) => native.elapsed(queue, callId, from.id, to.id, deadline.leftMs));
    } finally {
      entry.end();
    }
  }
}

refuseToRecord(Event.prototype, 'event', ['record', 'wait', 'elapsedSince']);

module.exports = { Event };
