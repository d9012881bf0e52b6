'use strict';
// Gives the library a stream's calls that return no promise: now if they can be placed, and otherwise from the backlog.

const { native } = require('../addon/native');
const { waitUntil } = require('../addon/watch');
const { NO_DEADLINE } = require('../base/deadline');
const { CuholdError } = require('../base/errors');
const { BacklogEntry, checkBacklog } = require('./backlog');
const { withMirrors } = require('./mirrored');
const { currentRecording } = require('./recording');
const { spoil } = require('./spoil');
const { endSpan } = require('./usage');

/** @import { Resource } from '../state/resource' */
/** @import { DeferredCall } from './backlog' */
/** @import { Work } from './work' */

/** @param {Resource[]} resources */
function checkHandles(resources) {
  for (const { id } of resources) {
    const failure = native.checkHandle(id);
    if (failure) throw new CuholdError(failure.code, failure.message);
  }
}

/**
 * Places the work now. This and `attempt` give false if the stream has no room.
 * @param {Work} work
 * @param {() => boolean} attempt
 */
function place(work, attempt) {
  if (!work.addWaits() || !attempt()) return false;
  work.recordUses();
  return true;
}

/**
 * Places the work now if it can be, and otherwise puts it in the backlog.
 * @param {Work} work
 * @param {() => boolean} attempt Gives false if the stream has no room.
 */
function submit(work, attempt) {
  if (work.stream.kind === 'recorder') return currentRecording()?.add(work, attempt);
  if (!work.followsBacklog() && place(work, attempt)) return;
  checkHandles([work.stream, ...work.resources]);
  defer(work, attempt);
}

/**
 * Puts a checked call in the backlog. If it fails there, it spoils what it was to write, and the stream's next wait
 * says so.
 * @param {Work} work
 * @param {() => boolean} attempt
 */
function defer(work, attempt) {
  checkBacklog(work.stream);
  placeOnStream(BacklogEntry.of(work), work.stream, () => place(work, attempt), work);
}

/**
 * The same, for a call whose caller waits, and so is told of a failure. Resolves once it is placed.
 * @param {Work} work
 * @param {() => boolean} attempt
 * @returns {Promise<void>}
 */
function deferAwaited(work, attempt) {
  const { stream } = work;
  checkBacklog(stream);
  return new Promise((resolve, reject) => {
    const entry = BacklogEntry.of(work);
    /** @type {DeferredCall} */
    const call = {
      attempt: () => place(work, attempt),
      wait: () => waitUntil(stream, stream.id, 'room', NO_DEADLINE),
      fail(error) {
        spoil(work, error);
        reject(error);
      },
    };
    entry.placeLater(work.hasMirrors ? withMirrors(work, call) : call).then(resolve);
  });
}

/**
 * The same as `submit`, for a call that records an event or waits for one.
 * @param {[Resource, ...Resource[]]} changes As for a BacklogEntry, the stream first.
 * @param {Resource[]} reads
 * @param {() => boolean} attempt
 */
function submitEvent(changes, reads, attempt) {
  const [stream] = changes;
  const attemptAfterSpan = () => {
    endSpan(stream);
    return attempt();
  };
  const followsBacklog =
    changes.some(({ lastEntry, readers }) => lastEntry || readers?.size) || reads.some(({ lastEntry }) => lastEntry);
  if (!followsBacklog && attemptAfterSpan()) return;
  checkHandles([...changes, ...reads]);
  checkBacklog(stream);
  placeOnStream(new BacklogEntry(changes, reads), stream, attemptAfterSpan);
}

/**
 * Ends the entry once `attempt` has found room.
 * @param {BacklogEntry} entry
 * @param {Resource} stream
 * @param {() => boolean} attempt
 * @param {Work} [work] What a failure spoils.
 */
function placeOnStream(entry, stream, attempt, work) {
  /** @type {DeferredCall} */
  const call = {
    attempt,
    wait: () => waitUntil(stream, stream.id, 'room', NO_DEADLINE),
    fail(error) {
      stream.keepFailure(error);
      if (work === undefined) return;
      stream.gpu.droppedWrites.noteFailure(work, error);
      spoil(work, error);
    },
  };
  entry.placeLater(work?.hasMirrors ? withMirrors(work, call) : call);
}

/**
 * Spoils the range of a write that failed before it was placed, at the write's position in the order.
 * @param {BacklogEntry} entry
 * @param {Work} work
 * @param {unknown} error
 */
function spoilInOrder(entry, work, error) {
  const { stream } = work;
  entry.placeLater({
    attempt() {
      if (!work.addWaits()) return false;
      spoil(work, error);
      return true;
    },
    wait: () => waitUntil(stream, stream.id, 'room', NO_DEADLINE),
    fail(failure) {
      stream.keepFailure(failure);
      spoil(work, error);
    },
  });
}

module.exports = { checkHandles, defer, deferAwaited, place, spoilInOrder, submit, submitEvent };
