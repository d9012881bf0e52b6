'use strict';
// What each buffer remembers of its latest uses, so that `work.js` can order later calls after them.

const { native } = require('../addon/native');

/** @import { Resource } from '../state/resource' */
/** @import { BacklogEntry } from './backlog' */

/** Finished spans are dropped once this many streams have used one buffer, and again at each doubling. */
const MANY_STREAMS = 32;

/**
 * Consecutive calls on a stream. They share the position of their end, so that a launch need not ask for its own.
 * The stream's `span` is the one that calls still join.
 */
class Span {
  /** @type {{ id: bigint, position: number } | undefined} Set when it ends, unless its device was lost. */
  end = undefined;
  /** How many buffers have had their latest unnamed use in it. */
  buffers = 0;
  /** @type {WeakSet<Resource> | undefined} The streams that wait for it already. */
  followers = undefined;

  /** @param {Resource} stream */
  constructor(stream) {
    this.stream = stream;
    this.generation = stream.gpu.generation;
  }

  /** A restart has dropped its work, and its position means nothing in a stream that has outlived that. */
  get isGone() {
    return this.generation !== this.stream.gpu.generation;
  }
}

/** The latest uses of a buffer, or of a module's variables. */
class Usage {
  /** @type {Span | undefined} The latest by a call that named no stream. */
  unnamed = undefined;
  /** @type {Map<Resource, Span> | undefined} Since then, the latest on each stream by a call that named it. */
  named = undefined;
  /** @type {Map<Resource, Span> | undefined} If not exclusive: the unnamed uses that another stream's has replaced. */
  unnamedElsewhere = undefined;
  pruneAt = MANY_STREAMS;
  /** @type {BacklogEntry | undefined} The backlogged call that every later one must follow. */
  lastEntry = undefined;
  /** @type {Map<Resource, BacklogEntry> | undefined} The latest backlogged call that names each stream. */
  namedEntries = undefined;
  /** @type {Map<Resource, BacklogEntry> | undefined} If not exclusive: the latest unnamed one on each stream. */
  unnamedEntries = undefined;
  /** @type {Usage | undefined} Links a module's variables with its launches. Each kind of use follows the other. */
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
  const variables = new Usage();
  const launches = new Usage(false);
  variables.sameMemory = launches;
  launches.sameMemory = variables;
  return { variables, launches };
}

/**
 * Fixes the end of the stream's span here, so that whoever waits for its calls does not also wait for later ones.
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
 * Makes the stream wait for the span's end. False if the stream has no room.
 * @param {Resource} stream
 * @param {Span} span
 */
function followSpan(stream, span) {
  if (span.stream === stream || span.isGone || span.followers?.has(stream)) return true;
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
function noteNamedUse(usage, stream, span) {
  const named = (usage.named ??= new Map());
  named.set(stream, span);
  if (named.size >= usage.pruneAt) prune(usage, named);
}

/**
 * For uses that do not follow each other, so that one stands only for the earlier ones on its own stream. Each `open`
 * of a GPU has a default stream.
 * @param {Usage} usage
 * @param {Span} span
 */
function noteSharedUse(usage, span) {
  const earlier = usage.unnamed;
  usage.unnamed = span;
  if (earlier === undefined || earlier.stream === span.stream) return;
  const elsewhere = (usage.unnamedElsewhere ??= new Map());
  elsewhere.delete(span.stream);
  elsewhere.set(earlier.stream, earlier);
  if (elsewhere.size >= usage.pruneAt) prune(usage, elsewhere);
}

/**
 * @param {Usage} usage
 * @param {Map<Resource, Span>} spans One of its maps.
 */
function prune(usage, spans) {
  for (const [other, { end, isGone }] of spans) {
    // The call has been placed, so this must not throw. If the device is lost, the next call will say so.
    try {
      if (isGone || (end !== undefined && native.hasReached(end.id, end.position))) spans.delete(other);
    } catch {
      return;
    }
  }
  usage.pruneAt = Math.max(2 * (usage.named?.size ?? 0), 2 * (usage.unnamedElsewhere?.size ?? 0), MANY_STREAMS);
}

module.exports = { Span, Usage, endSpan, followSpan, noteNamedUse, noteSharedUse, usagesOfModule };
