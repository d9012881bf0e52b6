'use strict';
// Keeps calls in order without waiting for any.
//
// A call is *placed* once the library has it; from then on the library keeps the order. A call that cannot be placed
// at once is in the *backlog*. It follows the latest backlogged call on its stream, the latest into a buffer that it
// uses, the latest record of an event that it uses, and those that `usage.js` orders it after. Calls follow only
// earlier calls, so there is no cycle.

const { NO_DEADLINE } = require('./deadline');
const { CuholdError } = require('./errors');
const { watch } = require('./inbox');
const { native } = require('./native');
const { nextSlice, sliceLeftUs } = require('./slice');
const { spoil } = require('./spoil');
const { endSpan } = require('./usage');

/** @import { Slot } from './slot' */
/** @import { Work } from './usage' */

const MAX_BACKLOG = 16384;

/** One call's place in the order. It keeps the handles that the call uses open until `end`. */
class Turn {
  /** @type {Promise<unknown> | undefined} Resolves once this call may be placed. Undefined if it may be now. */
  earlier;
  #changes;
  #reads;
  #works;
  #placed;
  /** @type {(() => void) | undefined} */
  #resolve;

  /**
   * @param {Slot[]} changes What later calls must follow this one on: its streams, and an event that it records.
   * @param {Slot[]} reads The other events that it uses, or its device.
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
    for (const slot of [...changes, ...reads]) {
      slot.hold();
      follow(slot.last);
    }
    for (const work of works) {
      for (const slot of work.slots) {
        slot.hold();
        work.backloggedOn(slot).forEach(follow);
      }
    }
    for (const slot of changes) {
      slot.readers?.forEach((reader) => earlier.push(reader));
      slot.readers = undefined;
      slot.last = placed;
      if (slot.kind === 'stream' && slot.backlog++ === 0) slot.gpu.backlogged.add(slot);
    }
    for (const slot of reads) {
      if (slot.kind === 'event') (slot.readers ??= new Set()).add(placed);
    }
    for (const work of works) this.#enter(work);
    this.earlier = earlier.length > 1 ? Promise.all(earlier) : earlier[0];
    this.earlier?.then(() => (this.earlier = undefined));
    this.#owner.callBegan();
  }

  /** @param {Work} work */
  static of(work) {
    return new Turn([work.stream], [], [work]);
  }

  get #owner() {
    return (this.#changes[0] ?? this.#reads[0]).gpu.owner;
  }

  /** For a write: whether it is the latest call on its stream and into its buffer, and has not been placed. */
  get isLast() {
    const [{ stream, slots }] = this.#works;
    return stream.last === this.#placed && slots[0].usage.last === this.#placed;
  }

  /** @param {Work} work */
  #enter({ stream, isNamed, slots, target }) {
    for (const slot of slots) {
      const { usage } = slot;
      if (!isNamed || slot === target?.buffer) usage.last = this.#placed;
      if (isNamed) (usage.waiting ??= new Map()).set(stream, this.#placed);
      else if (usage.isExclusive) usage.waiting = undefined;
    }
  }

  /** @param {Work} work */
  #leave({ stream, slots }) {
    for (const { usage } of slots) {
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
    for (const slot of this.#changes) {
      if (slot.last === this.#placed) slot.last = undefined;
      if (slot.kind === 'stream' && --slot.backlog === 0) slot.gpu.backlogged.delete(slot);
    }
    for (const slot of this.#reads) slot.readers?.delete(this.#placed);
    for (const work of this.#works) this.#leave(work);
    this.#resolve = undefined;
    resolve();
  }

  end() {
    this.place();
    for (const { slots } of this.#works) for (const slot of slots) slot.release();
    for (const slot of this.#changes) slot.release();
    for (const slot of this.#reads) slot.release();
    this.#owner.callEnded();
  }
}

/** @param {Slot} stream */
function checkBacklog(stream) {
  if (stream.backlog < MAX_BACKLOG) return;
  throw new CuholdError(
    'CUHOLD_ERR_OUT_OF_MEMORY',
    `the stream's backlog is full, with ${MAX_BACKLOG} calls; await stream.ready() before making more`,
  );
}

/** @param {Slot[]} slots */
function checkHandles(slots) {
  for (const { id } of slots) {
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
  if (!work.follow() || !attempt()) return false;
  work.note();
  return true;
}

/**
 * Makes a call that returns no promise: now if it can be placed, and otherwise from the backlog.
 * @param {Work} work
 * @param {() => boolean} attempt Gives false if the stream has no room.
 */
function submit(work, attempt) {
  if (!work.isHeldUp() && place(work, attempt)) return;
  checkHandles([work.stream, ...work.slots]);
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
  placeLater(Turn.of(work), work.stream, () => place(work, attempt), work);
}

/**
 * The same as `submit`, for a call that records an event or waits for one.
 * @param {[Slot, ...Slot[]]} changes As for a Turn, the stream first.
 * @param {Slot[]} reads
 * @param {() => boolean} attempt
 */
function submitEvent(changes, reads, attempt) {
  const [stream] = changes;
  const attemptApart = () => {
    endSpan(stream);
    return attempt();
  };
  const free = changes.every((slot) => !slot.last && !slot.readers?.size) && reads.every((slot) => !slot.last);
  if (free && attemptApart()) return;
  checkHandles([...changes, ...reads]);
  checkBacklog(stream);
  placeLater(new Turn(changes, reads), stream, attemptApart);
}

/**
 * Ends the turn once `attempt` has found room.
 * @param {Turn} turn
 * @param {Slot} stream
 * @param {() => boolean} attempt
 * @param {Work} [work] What a failure spoils.
 */
async function placeLater(turn, stream, attempt, work) {
  try {
    await turn.earlier;
    while (sliceLeftUs() === 0) await nextSlice();
    while (!attempt()) await watch(stream, stream.id, 'room', NO_DEADLINE);
  } catch (error) {
    stream.keepFailure(error);
    if (work) spoil(work, error);
  } finally {
    turn.end();
  }
}

/**
 * Gives the turn of a write that failed before it was placed to the spoiling of its range.
 * @param {Turn} turn
 * @param {Work} work
 * @param {unknown} error
 */
function spoilInTurn(turn, work, error) {
  placeLater(turn, work.stream, () => {
    if (!work.follow()) return false;
    spoil(work, error);
    return true;
  });
}

module.exports = { MAX_BACKLOG, Turn, checkBacklog, checkHandles, defer, spoilInTurn, submit, submitEvent };
