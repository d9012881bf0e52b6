'use strict';

const { checkOptions } = require('./check');
const { DEADLINE_OPTIONS } = require('./deadline');
const { Handle, slotOf } = require('./handle');
const { native } = require('./native');
const { submitEvent } = require('./order');
const { nextSlice, sliceLeftUs } = require('./slice');
const { waitForStream } = require('./wait');

/** @import * as api from './cuhold' */

/** @implements {api.Stream} */
class Stream extends Handle {
  /** @param {api.WaitOptions} options */
  async wait(options = {}) {
    const stream = slotOf(this, 'stream');
    checkOptions(options, DEADLINE_OPTIONS);
    await waitForStream(stream, stream.gpu.owner.deadline("the stream's work", options));
  }

  /** @param {api.WaitOptions} options */
  async ready(options = {}) {
    const stream = slotOf(this, 'stream');
    checkOptions(options, DEADLINE_OPTIONS);
    const deadline = stream.gpu.owner.deadline('the wait for room in the stream', options);
    if (stream.last) await deadline.race(stream.last);
    else if (sliceLeftUs() === 0) await nextSlice();
    stream.reportFailure();
  }

  /** @param {api.Event} target */
  waitEvent(target) {
    const stream = slotOf(this, 'stream');
    const event = slotOf(target, 'event', stream);
    submitEvent([stream], [event], () => native.waitEvent(stream.id, event.id));
  }
}

module.exports = { Stream };
