'use strict';
// Orders the calls that use the same memory on different streams.
//
// Of two such calls, the later follows the earlier unless both name their streams. This file makes the streams wait for
// each other, as each call is placed. `order.js` has the calls placed in that order.

const { native } = require('../addon/native');

/** @import { Resource } from '../state/resource' */

/** Finished spans are dropped once this many streams have used one buffer, and again at each doubling. */
const MANY_STREAMS = 32;

/**
 * Consecutive calls on a stream. They share the position of their end, so that a launch need not ask for its own.
 * The stream's `span` is the one that calls still join.
 */
class Span {
  /** @type {{ id: bigint, position: number } | undefined} Once it has ended, unless its work has gone. */
  end = undefined;
  /** How many buffers have had their latest unnamed use in it. */
  buffers = 0;
  /** @type {WeakSet<Resource> | undefined} The streams that wait for it already. */
  followers = undefined;

  /** @param {Resource} stream */
  constructor(stream) {
    this.stream = stream;
  }
}

/** The latest uses of a buffer, or of a module's variables. */
class Usage {
  /** @type {Span | undefined} The latest by a call that named no stream. */
  unnamed = undefined;
  /** @type {Map<Resource, Span> | undefined} The latest on each stream by a call that named it, which none has followed. */
  named = undefined;
  pruneAt = MANY_STREAMS;
  /** @type {Promise<void> | undefined} The backlogged call that every later one must follow. */
  last = undefined;
  /** @type {Map<Resource, Promise<void>> | undefined} The latest backlogged call that names each stream. */
  waiting = undefined;
  /** @type {Usage | undefined} Another kind of use of the same memory, which these follow too. */
  sameMemory = undefined;

  /** @param {boolean} isExclusive Whether these uses follow each other. */
  constructor(isExclusive = true) {
    this.isExclusive = isExclusive;
  }
}

/**
 * A module's variables are used as buffers, and by all its kernels without being named. Launches are not ordered by
 * that alone, or no two of one module's could run side by side.
 */
function usagesOfModule() {
  const [variables, launches] = [new Usage(), new Usage(false)];
  variables.sameMemory = launches;
  launches.sameMemory = variables;
  return { variables, launches };
}

/**
 * Makes later calls on the stream no part of what the calls so far are waited for by.
 * @param {Resource} stream
 */
function endSpan(stream) {
  const { id, span } = stream;
  if (span === undefined) return;
  const position = native.streamPosition(id);
  if (position !== null) span.end = { id, position };
  stream.span = undefined;
}

/**
 * Gives false if the stream has no room.
 * @param {Resource} stream
 * @param {Span} span
 */
function followSpan(stream, span) {
  if (span.stream === stream || span.followers?.has(stream)) return true;
  if (span.stream.span === span) endSpan(span.stream);
  if (span.end !== undefined && !native.follow(stream.id, span.end.id, span.end.position)) return false;
  (span.followers ??= new WeakSet()).add(stream);
  return true;
}

/**
 * @param {Usage} usage
 * @param {Resource} stream
 * @param {Span} span
 */
function noteNamed(usage, stream, span) {
  const named = (usage.named ??= new Map()).set(stream, span);
  if (named.size < usage.pruneAt) return;
  for (const [other, { end }] of named) {
    // This comes after the call was placed, and so must not fail it. The next call will meet a loss.
    try {
      if (end !== undefined && native.hasReached(end.id, end.position)) named.delete(other);
    } catch {
      return;
    }
  }
  usage.pruneAt = Math.max(2 * named.size, MANY_STREAMS);
}

/** What one call does on one stream. */
class Work {
  /**
   * @param {Resource} stream
   * @param {boolean} isNamed Whether the caller named the stream.
   * @param {Resource[]} resources Its buffers, and its kernel.
   * @param {{ buffer: Resource, offset: number, bytes: number }} [target] What a write, fill or copy replaces.
   */
  constructor(stream, isNamed, resources, target) {
    this.stream = stream;
    this.isNamed = isNamed;
    this.resources = resources;
    this.target = target;
  }

  /** Whether it must follow a call that is still in a backlog. */
  followsBacklog() {
    if (this.stream.gpu.backlogged.size === 0) return false;
    return this.stream.last !== undefined || this.resources.some((resource) => this.backloggedOn(resource).length > 0);
  }

  /**
   * The backlogged calls that it must follow because of one of its resources.
   * @param {Resource} resource
   */
  backloggedOn({ usage }) {
    const earlier = [];
    for (const other of [usage.isExclusive ? usage : undefined, usage.sameMemory]) {
      if (other?.last !== undefined) earlier.push(other.last);
      if (other?.waiting !== undefined && !this.isNamed) earlier.push(...other.waiting.values());
    }
    return earlier;
  }

  /** Before it is placed: has its stream wait for the placed calls that it must follow. False if there is no room. */
  addWaits() {
    const { stream, resources } = this;
    for (let index = 0; index < resources.length; index++) {
      const { usage } = resources[index];
      if (usage.isExclusive && !this.#followUses(usage)) return false;
      if (usage.sameMemory !== undefined && !this.#followUses(usage.sameMemory)) return false;
    }
    // The end of a span costs the GPU an event, which is wasted while no other stream could wait for it.
    if (stream.gpu.streams.size > 1 && stream.span !== undefined && !this.#usesAllOf(stream.span)) endSpan(stream);
    return true;
  }

  /** @param {Usage} usage */
  #followUses({ unnamed, named }) {
    if (unnamed !== undefined && !followSpan(this.stream, unnamed)) return false;
    if (named === undefined || this.isNamed) return true;
    for (const span of named.values()) if (!followSpan(this.stream, span)) return false;
    return true;
  }

  /**
   * Whether those who will wait for the span's buffers would have to wait for this call anyway.
   * @param {Span} span
   */
  #usesAllOf(span) {
    if (span.buffers === 0) return true;
    if (this.isNamed) return false;
    let count = 0;
    for (let index = 0; index < this.resources.length; index++) {
      const resource = this.resources[index];
      if (resource.usage.isExclusive && resource.usage.unnamed === span && this.resources.indexOf(resource) === index)
        count++;
    }
    return count === span.buffers;
  }

  /** After it was placed: makes it what later calls follow. Only a launch leaves its span open. */
  recordUses() {
    const { stream, resources } = this;
    const span = (stream.span ??= new Span(stream));
    for (let index = 0; index < resources.length; index++) {
      const { usage } = resources[index];
      if (this.isNamed) {
        noteNamed(usage, stream, span);
      } else if (usage.isExclusive) {
        if (usage.unnamed !== span) span.buffers++;
        usage.unnamed = span;
        usage.named = undefined;
      } else {
        usage.unnamed = span;
      }
    }
    if (resources[0].kind !== 'kernel') endSpan(stream);
  }
}

module.exports = { Span, Usage, Work, endSpan, usagesOfModule };
