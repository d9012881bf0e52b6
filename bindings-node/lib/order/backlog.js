'use strict';
// The backlog of every stream and pool. It keeps calls in order without waiting for any.
//
// A call is *placed* once the library has it; from then on the library keeps the order. A call that cannot be placed
// at once has an entry in the backlog. It follows the latest entry on its stream or pool, the latest into a buffer that
// it uses, the latest record of an event that it uses, and those that `work.js` orders it after. Entries follow only
// earlier entries, so there is no cycle.

const { CuholdError } = require('../base/errors');
const { nextSlice, sliceLeftUs } = require('../base/slice');

/** @import { Resource } from '../state/resource' */
/** @import { Work } from './work' */
/**
 * @typedef {object} DeferredCall
 * @property {() => boolean} attempt Gives the call to the library. False if it must wait.
 * @property {() => Promise<void>} wait Resolves when another attempt is worthwhile.
 * @property {(error: unknown) => void} fail Takes what either of those threw.
 */

const MAX_BACKLOG = 16384;

/** One call's position in the order. Until it ends, it keeps the call's handles open and holds up a shutdown. */
class BacklogEntry {
  /** @type {Promise<void> | undefined} Resolves once the entries that it follows are placed. Undefined if they are. */
  earlier = undefined;
  /** @type {(() => void) | undefined} */
  #resolveEarlier;
  /** How many unplaced entries it follows. */
  #earlierCount = 0;
  /** @type {BacklogEntry | undefined} While it waits: the entry before it on its first stream or its pool. */
  #previous;
  /** @type {BacklogEntry[]} */
  #followers = [];
  /** @type {(() => void)[] | undefined} */
  #onPlaced;
  #isPlaced = false;
  #hasEnded = false;
  #changes;
  #reads;
  #works;

  /**
   * @param {Resource[]} changes What later calls must follow it on: its streams or pool, and an event that it records.
   * @param {Resource[]} reads The other events that it uses, or its device.
   * @param {Work[]} works What it does with memory, on those streams.
   */
  constructor(changes, reads, works = []) {
    this.#changes = changes;
    this.#reads = reads;
    this.#works = works;
    this.#followEarlierEntries();
    this.#becomeLatest();
    for (const { resources } of works) for (const resource of resources) resource.hold();
    for (const resource of changes) resource.hold();
    for (const resource of reads) resource.hold();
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
    return stream.lastEntry === this && resources[0].usage.lastEntry === this;
  }

  /** @returns {Promise<void>} */
  whenPlaced() {
    if (this.#isPlaced) return Promise.resolve();
    return new Promise((resolve) => (this.#onPlaced ??= []).push(resolve));
  }

  /**
   * Places a call as soon as it may be, without holding up the event loop, and then ends the entry.
   * @param {DeferredCall} call
   * @param {Promise<void> | undefined} start What the first attempt waits for.
   */
  async placeLater(call, start = this.earlier) {
    try {
      await start;
      while (!this.#hasEnded) {
        if (sliceLeftUs() === 0) await nextSlice();
        else if (call.attempt()) break;
        else await call.wait();
      }
    } catch (error) {
      call.fail(error);
    } finally {
      this.end();
    }
  }

  /** Lets later calls go ahead. If this one gave up while earlier calls were backlogged, they still follow those. */
  markPlaced() {
    if (this.#isPlaced) return;
    if (this.earlier !== undefined) {
      this.earlier.then(() => this.markPlaced());
      return;
    }
    this.#isPlaced = true;
    this.#stopBeingLatest();
    this.#onPlaced?.forEach((resolve) => resolve());
    for (const follower of this.#followers) follower.#noteEarlierPlaced();
    // An old entry must not keep every later one from the garbage collector.
    this.#followers.length = 0;
  }

  /** Lets go of the call's handles. It is harmless twice. */
  end() {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.markPlaced();
    for (const { resources } of this.#works) for (const resource of resources) resource.release();
    for (const resource of this.#changes) resource.release();
    for (const resource of this.#reads) resource.release();
    this.#instance.endCall();
  }

  /**
   * Ends an entry and takes it out of the order at once, so that cancelled runs cannot pile up behind one that is
   * stuck. It is only for a pool's entries, each of which follows just the one before it.
   */
  withdraw() {
    const previous = this.#previous;
    if (previous !== undefined) {
      const [pool] = this.#changes;
      if (pool.lastEntry === this) pool.lastEntry = previous;
      for (const follower of this.#followers) follower.#previous = previous;
      previous.#followers = this.#followers;
      this.#followers = [];
      this.#previous = undefined;
      this.earlier = undefined;
    }
    this.end();
  }

  #followEarlierEntries() {
    for (const resource of this.#changes) {
      this.#follow(resource.lastEntry);
      resource.readers?.forEach((reader) => this.#follow(reader));
    }
    for (const resource of this.#reads) this.#follow(resource.lastEntry);
    for (const work of this.#works) {
      for (const resource of work.resources) for (const entry of work.entriesUsing(resource)) this.#follow(entry);
    }
    if (this.#earlierCount === 0) return;
    this.#previous = this.#changes[0]?.lastEntry;
    this.earlier = new Promise((resolve) => (this.#resolveEarlier = resolve));
  }

  /** @param {BacklogEntry | undefined} entry One that is not placed. */
  #follow(entry) {
    if (entry === undefined || entry.#followers.at(-1) === this) return;
    entry.#followers.push(this);
    this.#earlierCount++;
  }

  #noteEarlierPlaced() {
    if (--this.#earlierCount > 0) return;
    this.#previous = undefined;
    this.earlier = undefined;
    this.#resolveEarlier?.();
  }

  /** Leaves this entry where later calls look for what to follow. */
  #becomeLatest() {
    for (const resource of this.#changes) {
      resource.readers = undefined;
      resource.lastEntry = this;
      if (resource.kind === 'stream' && resource.backlogLength++ === 0) resource.gpu.backlogged.add(resource);
    }
    for (const resource of this.#reads) {
      if (resource.kind === 'event') (resource.readers ??= new Set()).add(this);
    }
    for (const { stream, isNamed, resources, destination, alsoWritten } of this.#works) {
      for (const resource of resources) {
        const { usage } = resource;
        const isWritten = resource === destination || alsoWritten?.includes(resource);
        if (usage.isExclusive && (!isNamed || isWritten)) usage.lastEntry = this;
        if (isNamed) (usage.namedEntries ??= new Map()).set(stream, this);
        else if (usage.isExclusive) usage.namedEntries = undefined;
        else (usage.unnamedEntries ??= new Map()).set(stream, this);
      }
    }
  }

  #stopBeingLatest() {
    for (const resource of this.#changes) {
      if (resource.lastEntry === this) resource.lastEntry = undefined;
      if (resource.kind === 'stream' && --resource.backlogLength === 0) resource.gpu.backlogged.delete(resource);
    }
    for (const resource of this.#reads) resource.readers?.delete(this);
    for (const { stream, resources } of this.#works) {
      for (const { usage } of resources) {
        if (usage.lastEntry === this) usage.lastEntry = undefined;
        if (usage.namedEntries?.get(stream) === this) usage.namedEntries.delete(stream);
        if (usage.unnamedEntries?.get(stream) === this) usage.unnamedEntries.delete(stream);
      }
    }
  }
}

/**
 * @param {'stream' | 'pool'} kind
 * @param {string} contents
 */
function backlogIsFull(kind, contents) {
  const message = `the ${kind}'s backlog is full, with ${contents}; await ${kind}.ready() before making more calls`;
  return new CuholdError('CUHOLD_ERR_OUT_OF_MEMORY', message);
}

/** @param {Resource} stream */
function checkBacklog(stream) {
  if (stream.backlogLength >= MAX_BACKLOG) throw backlogIsFull('stream', `${MAX_BACKLOG} calls`);
}

module.exports = { BacklogEntry, MAX_BACKLOG, backlogIsFull, checkBacklog };
