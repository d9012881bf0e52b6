'use strict';

const { checkOptions } = require('./check');
const { DEADLINE_OPTIONS } = require('./deadline');
const { Handle, slotOf, streamFor } = require('./handle');
const { call, poll, watch } = require('./inbox');
const { native } = require('./native');
const { Turn, submitEvent } = require('./order');
const { waitForEvent } = require('./wait');

/** @import * as api from './cuhold' */

/** @implements {api.Event} */
class Event extends Handle {
  /** @param {api.StreamOptions} options */
  record(options = {}) {
    const event = slotOf(this, 'event');
    checkOptions(options, ['stream']);
    const stream = streamFor(event, options.stream);
    submitEvent([stream, event], [], () => native.recordEvent(stream.id, event.id));
  }

  /** @param {api.WaitOptions} options */
  async wait(options = {}) {
    const event = slotOf(this, 'event');
    checkOptions(options, DEADLINE_OPTIONS);
    await waitForEvent(event, event.gpu.owner.deadline('the work before the event', options));
  }

  /**
   * @param {api.Event} start
   * @param {api.WaitOptions} options
   */
  async elapsedSince(start, options = {}) {
    const to = slotOf(this, 'event');
    const from = slotOf(start, 'event', to);
    checkOptions(options, DEADLINE_OPTIONS);
    const deadline = to.gpu.owner.deadline('the work before the events', options);
    // The turn lasts until the time is known, so that recording either event again cannot change the answer.
    const turn = new Turn([], [from, to]);
    try {
      if (turn.earlier) await deadline.race(turn.earlier);
      // Waiting here first keeps a long kernel from occupying one of the addon's threads.
      for (const event of [to, from]) {
        if (!poll(() => native.pollEvent(event.id))) await watch(event, event.id, 'done', deadline);
      }
      return await call(deadline, (inbox, ticket) => native.elapsed(inbox, ticket, from.id, to.id, deadline.leftMs));
    } finally {
      turn.end();
    }
  }
}

module.exports = { Event };
