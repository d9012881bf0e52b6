'use strict';

const { buffersIn } = require('./arguments');
const { checkOptions } = require('./check');
const { peek, streamFor } = require('./handle');
const { native } = require('./native');
const { defer } = require('./order');
const pack = require('./pack');
const { Scalar } = require('./scalars');
const { Work } = require('./usage');

/** @import { Slot } from './slot' */

const { begin, end, putArguments, putId, putShape, release } = pack;

const OPTIONS = [...pack.SHAPE_OPTIONS, 'stream'];

/**
 * @param {Slot} kernel
 * @param {string} name
 * @param {import('./cuhold').LaunchOptions} options
 * @param {unknown[]} args
 */
function launch(kernel, name, options, args) {
  checkOptions(options, OPTIONS);
  const named = options.stream;
  const stream = streamFor(kernel, named);
  const interrupted = begin();
  try {
    putId(stream.id);
    putId(kernel.id);
    putShape(options);
    putArguments(args, kernel, name);
    const words = end();
    if (named === undefined && addsNothing(stream, kernel, args) && native.launch(words)) return;
    launchInOrder(new Work(stream, named !== undefined, slotsOf(kernel, args)), words);
  } finally {
    release(interrupted);
  }
}

/**
 * Whether an unnamed launch leaves the order as it is: its stream is the only one, has no backlog, and has just used
 * the same module and buffers. This spares most launches the making of a Work.
 * @param {Slot} stream
 * @param {Slot} kernel
 * @param {unknown[]} args
 */
function addsNothing({ span, last, gpu }, kernel, args) {
  if (span === undefined || last !== undefined || kernel.usage.unnamed !== span || gpu.streams.size > 1) return false;
  for (let index = 0; index < args.length; index++) {
    const arg = args[index];
    if (typeof arg === 'object' && peek(arg)?.usage.unnamed !== span && !(arg instanceof Scalar)) return false;
  }
  return true;
}

/**
 * The kernel, and the buffers among its checked arguments.
 * @param {Slot} kernel
 * @param {unknown[]} args
 */
function slotsOf(kernel, args) {
  const slots = [kernel];
  for (let index = 0; index < args.length; index++) {
    const arg = args[index];
    if (typeof arg !== 'object') continue;
    const buffer = peek(arg);
    if (buffer !== undefined) slots.push(buffer);
    else for (const inner of buffersIn(arg)) slots.push(/** @type {Slot} */ (peek(inner)));
  }
  return slots;
}

/**
 * @param {Work} work
 * @param {ArrayBuffer} words
 */
function launchInOrder(work, words) {
  if (!work.isHeldUp() && work.follow() && native.launch(words)) return work.note();
  const copy = pack.copyOfWords();
  native.checkLaunch(copy);
  defer(work, () => native.launch(copy));
}

module.exports = { launch };
