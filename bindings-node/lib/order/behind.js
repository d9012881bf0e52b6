'use strict';
// Notices a restart that JavaScript has not followed yet. The library restarts on its own threads, so a device and its
// durable streams may work again while this thread still has calls from before the loss. Default streams are not
// durable in the library: they stay stale until those calls have failed, and so serve as the sign.

const { failureOf, native } = require('../addon/native');

/** @import { Gpu } from '../state/instance-state' */
/** @import { Resource } from '../state/resource' */

/** @param {Resource} resource */
function isStale({ id }) {
  return native.isStale(id);
}

/** @param {Gpu} gpu */
function isBehind({ defaultStreams }) {
  return defaultStreams.length > 0 && isStale(defaultStreams[0]);
}

/**
 * Throws if the library would take a call on this device or durable thing only because of such a restart.
 * @param {Resource} resource
 */
function checkNotBehind({ kind, isDurable, gpu }) {
  if ((isDurable || kind === 'device') && isBehind(gpu)) throw behindError();
}

function behindError() {
  return failureOf('CUHOLD_ERR_DEVICE_LOST', 'the device was lost, and is being restarted; await gpu.restart()');
}

module.exports = { behindError, checkNotBehind, isBehind, isStale };
