'use strict';
// Keeps calls in order without waiting for any.
//
// A call is *placed* once the library has it; from then on the library keeps the order. A call that cannot be placed
// at once is in the *backlog*. It follows the latest backlogged call on its stream, the latest into a buffer that it
// uses, the latest record of an event that it uses, and those that `usage.js` orders it after. Calls follow only
// earlier calls, so there is no cycle.

const { watch } = require('../addon/completions');
const { native } = require('../addon/native');
const { NO_DEADLINE } = require('../base/deadline');
const { CuholdError } = require('../base/errors');
const { nextSlice, sliceLeftUs } = require('../base/slice');
const { spoil } = require('./spoil');
const { endSpan } = require('./usage');

/** @import { Resource } from '../state/resource' */
/** @import { Work } from './usage' */

const MAX_BACKLOG = 16384;

/** One call's place in the order. It keeps the handles that the call uses open until `end`. */
class BacklogEntry {
  /** @type {Promise<unknown> | undefined} Resolves once this call may be placed. Undefined if it may be now. */
  earlier;
  #changes;
  #reads;
  #works;
  #placed;
  /** @type {(() => void) | undefined} */
  #resolve;

  /**
   * @param {Resource[]} changes What later calls must follow this one on: its streams, and an event that it records.
   * @param {Resource[]} reads The other events that it uses, or its device.
   * @param {Work[]} works What it does with memory, on those streams.
   */
  constructor(changes, reads, works = []) {
    this.#changes = changes;
    this.#reads = reads;
    this.#works = works;
    /** @type {Promise<void>} */
    const placed = new Promise((resolve) => (this.#resolve = resolve));
    this.#placed = placed;

    /** @type {Promise<void>[]} */
    const earlier = [];
    const follow = (/** @type {Promise<void> | undefined} */ call) => {
      if (call !== undefined && !earlier.includes(call)) earlier.push(call);
    };
    for (const resource of [...changes, ...reads]) {
      resource.hold();
      follow(resource.last);
    }
    for (const work of works) {
      for (const resource of work.resources) {
        resource.hold();
        work.backloggedOn(resource).forEach(follow);
      }
    }
    for (const resource of changes) {
      resource.readers?.forEach((reader) => earlier.push(reader));
      resource.readers = undefined;
      resource.last = placed;
      if (resource.kind === 'stream' && resource.backlog++ === 0) resource.gpu.backlogged.add(resource);
    }
    for (const resource of reads) {
      if (resource.kind === 'event') (resource.readers ??= new Set()).add(placed);
    }
    for (const work of works) this.#enter(work);
    this.earlier = earlier.length > 1 ? Promise.all(earlier) : earlier[0];
    this.earlier?.then(() => (this.earlier = undefined));
    this.#instance.beginCall();
  }

  /** @param {Work} work */
  static of(work) {
    return new BacklogEntry([work.stream], [], [work]);
  }

  get #instance() {
    return (this.#changes[0] ?? this.#reads[0]).gpu.instance;
  }

  /** For a write: whether it is the latest call on its stream and into its buffer, and has not been placed. */
  get isLast() {
    const [{ stream, resources }] = this.#works;
    return stream.last === this.#placed && resources[0].usage.last === this.#placed;
  }

  /** @param {Work} work */
  #enter({ stream, isNamed, resources, target }) {
    for (const resource of resources) {
      const { usage } = resource;
      if (!isNamed || resource === target?.buffer) usage.last = this.#placed;
      if (isNamed) (usage.waiting ??= new Map()).set(stream, this.#placed);
      else if (usage.isExclusive) usage.waiting = undefined;
    }
  }

  /** @param {Work} work */
  #leave({ stream, resources }) {
    for (const { usage } of resources) {
      if (usage.last === this.#placed) usage.last = undefined;
      if (usage.waiting?.get(stream) === this.#placed) usage.waiting.delete(stream);
    }
  }

  /** Lets later calls go ahead. If this one gave up while earlier calls were backlogged, they still follow those. */
  place() {
    const resolve = this.#resolve;
    if (resolve === undefined) return;
    if (this.earlier !== undefined) {
      this.earlier.then(() => this.place());
      return;
    }
    for (const resource of this.#changes) {
      if (resource.last === this.#placed) resource.last = undefined;
      if (resource.kind === 'stream' && --resource.backlog === 0) resource.gpu.backlogged.delete(resource);
    }
    for (const resource of this.#reads) resource.readers?.delete(this.#placed);
    for (const work of this.#works) this.#leave(work);
    this.#resolve = undefined;
    resolve();
  }

  end() {
    this.place();
    for (const { resources } of this.#works) for (const resource of resources) resource.release();
    for (const resource of this.#changes) resource.release();
    for (const resource of this.#reads) resource.release();
    this.#instance.endCall();
  }
}

/** @param {Resource} stream */
function checkBacklog(stream) {
  if (stream.backlog < MAX_BACKLOG) return;
  throw new CuholdError(
    'CUHOLD_ERR_OUT_OF_MEMORY',
    `the stream's backlog is full, with ${MAX_BACKLOG} calls; await stream.ready() before making more`,
  );
}

/** @param {Resource[]} resources */
function checkHandles(resources) {
  for (const { id } of resources) {
    const failure = native.checkHandle(id);
    if (failure) throw new CuholdError(failure.code, failure.message);
  }
}

/**
 * Gives false if the stream has no room, and so does `attempt`.
 * @param {Work} work
 * @param {() => boolean} attempt
 */
function place(work, attempt) {
  if (!work.addWaits() || !attempt()) return false;
  work.recordUses();
  return true;
}

/**
 * Makes a call that returns no promise: now if it can be placed, and otherwise from the backlog.
 * @param {Work} work
 * @param {() => boolean} attempt Gives false if the stream has no room.
 */
function submit(work, attempt) {
  if (!work.followsBacklog() && place(work, attempt)) return;
  checkHandles([work.stream, ...work.resources]);
  defer(work, attempt);
}

/**
 * Puts a checked call that returns no promise in the backlog. If it fails there, it spoils what it was to write, and
 * the stream's next wait says so.
 * @param {Work} work
 * @param {() => boolean} attempt
 */
function defer(work, attempt) {
  checkBacklog(work.stream);
  placeLater(BacklogEntry.of(work), work.stream, () => place(work, attempt), work);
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
  const free =
    changes.every((resource) => !resource.last && !resource.readers?.size) && reads.every((resource) => !resource.last);
  if (free && attemptAfterSpan()) return;
  checkHandles([...changes, ...reads]);
  checkBacklog(stream);
  placeLater(new BacklogEntry(changes, reads), stream, attemptAfterSpan);
}

/**
 * Ends the entry once `attempt` has found room.
 * @param {BacklogEntry} entry
 * @param {Resource} stream
 * @param {() => boolean} attempt
 * @param {Work} [work] What a failure spoils.
 */
async function placeLater(entry, stream, attempt, work) {
  try {
    await entry.earlier;
    while (sliceLeftUs() === 0) await nextSlice();
    while (!attempt()) await watch(stream, stream.id, 'room', NO_DEADLINE);
  } catch (error) {
    stream.keepFailure(error);
    if (work) spoil(work, error);
  } finally {
    entry.end();
  }
}

/**
 * Gives the entry of a write that failed before it was placed to the spoiling of its range.
 * @param {BacklogEntry} entry
 * @param {Work} work
 * @param {unknown} error
 */
function spoilInOrder(entry, work, error) {
  placeLater(entry, work.stream, () => {
    if (!work.addWaits()) return false;
    spoil(work, error);
    return true;
  });
}

module.exports = { MAX_BACKLOG, BacklogEntry, checkBacklog, checkHandles, defer, spoilInOrder, submit, submitEvent };
