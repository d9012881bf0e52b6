'use strict';

const { native } = require('../addon/native');
const pack = require('../arguments/pack');
const { Scalar } = require('../arguments/typed-numbers');
const { buffersIn } = require('../arguments/values');
const { checkOptions } = require('../base/check');
const { defer } = require('../order/submit');
const { Work } = require('../order/work');
const { peekResource, streamFor } = require('../state/handle');

/** @import { Resource } from '../state/resource' */

const { begin, end, putArguments, putId, putShape, release } = pack;

const OPTIONS = [...pack.SHAPE_OPTIONS, 'stream'];

/**
 * @param {Resource} kernel
 * @param {string} name
 * @param {import('../cuhold').LaunchOptions} options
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
    const packed = end();
    if (named === undefined && needsNoOrdering(stream, kernel, args) && native.launch(packed)) return;
    launchInOrder(new Work(stream, named !== undefined, resourcesOf(kernel, args)), packed);
  } finally {
    release(interrupted);
  }
}

/**
 * Whether an unnamed launch leaves the order as it is: its stream is the only one, has no backlog, and has just used
 * the same module and buffers. This spares most launches the making of a Work.
 * @param {Resource} stream
 * @param {Resource} kernel
 * @param {unknown[]} args
 */
function needsNoOrdering({ span, lastEntry, gpu }, kernel, args) {
  if (span === undefined || lastEntry !== undefined || gpu.streams.size > 1) return false;
  if (kernel.usage.unnamed !== span) return false;
  for (let index = 0; index < args.length; index++) {
    const arg = args[index];
    if (typeof arg === 'object' && peekResource(arg)?.usage.unnamed !== span && !(arg instanceof Scalar)) return false;
  }
  return true;
}

/**
 * The kernel, and the buffers among its checked arguments.
 * @param {Resource} kernel
 * @param {unknown[]} args
 */
function resourcesOf(kernel, args) {
  const resources = [kernel];
  for (let index = 0; index < args.length; index++) {
    const arg = args[index];
    if (typeof arg !== 'object') continue;
    const buffer = peekResource(arg);
    if (buffer !== undefined) resources.push(buffer);
    else for (const inner of buffersIn(arg)) resources.push(/** @type {Resource} */ (peekResource(inner)));
  }
  return resources;
}

/**
 * @param {Work} work
 * @param {ArrayBuffer} packed
 */
function launchInOrder(work, packed) {
  if (!work.followsBacklog() && work.addWaits() && native.launch(packed)) {
    work.recordUses();
    return;
  }
  const copy = pack.copyOfPacked();
  native.checkLaunch(copy);
  defer(work, () => native.launch(copy));
}

module.exports = { launch };
