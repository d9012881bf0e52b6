'use strict';
// Orders the calls that use the same memory on different streams.
//
// Of two such calls, the later follows the earlier unless both name their streams. This file makes the streams wait for
// each other, as each call is placed. `backlog.js` has the calls placed in that order.

const { checkNotBehind } = require('./behind');
const { Span, endSpan, followSpan, noteNamedUse, noteSharedUse } = require('./usage');

/** @import { Resource } from '../state/resource' */
/** @import { Usage } from './usage' */

/** What one call does on one stream. A launch runs its loops, which are indexed because `for...of` costs more. */
class Work {
  /**
   * @param {Resource} stream
   * @param {boolean} isNamed Whether the caller named the stream.
   * @param {Resource[]} resources Its kernel or function, and its buffers, pinned memory and objects.
   * @param {{ buffer: Resource, offset: number, bytes: number }} [target] What a write, fill or copy replaces.
   */
  constructor(stream, isNamed, resources, target) {
    this.stream = stream;
    this.hasMirrors = false;
    for (let index = 0; index < resources.length; index++) this.hasMirrors ||= resources[index].isMirror;
    // A mirror is copied whole, so calls that use one take turns whatever their streams.
    this.isNamed = isNamed && !this.hasMirrors;
    this.resources = resources;
    this.target = target;
    /** What it copies into, which a read sets if that is pinned memory. Every later use of that follows it. */
    this.destination = target?.buffer;
    /** @type {Resource[] | undefined} What a graph copies into, and itself: its launches take turns. */
    this.alsoWritten = undefined;
  }

  /** Of a kernel, a function or a graph, which is then its first resource. */
  get isLaunch() {
    const { kind } = this.resources[0];
    return kind === 'kernel' || kind === 'function' || kind === 'graph';
  }

  /** Whether it must follow a call that is still in a backlog, or else go there itself. */
  followsBacklog() {
    if (this.hasMirrors) return true;
    if (this.stream.gpu.backlogged.size === 0) return false;
    if (this.stream.lastEntry !== undefined) return true;
    return this.resources.some((resource) => this.entriesUsing(resource).length > 0);
  }

  /**
   * The backlogged calls that it must follow because of one of its resources.
   * @param {Resource} resource
   */
  entriesUsing({ usage }) {
    const earlier = [];
    for (const other of [usage.isExclusive ? usage : undefined, usage.sameMemory]) {
      if (other?.lastEntry !== undefined) earlier.push(other.lastEntry);
      if (other?.unnamedEntries !== undefined) earlier.push(...other.unnamedEntries.values());
      if (other?.namedEntries !== undefined && !this.isNamed) earlier.push(...other.namedEntries.values());
    }
    return earlier;
  }

  /** Before it is placed: has its stream wait for the placed calls that it must follow. False if there is no room. */
  addWaits() {
    const { stream, resources } = this;
    if (stream.isDurable) checkNotBehind(stream);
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
  #followUses({ unnamed, unnamedElsewhere, named }) {
    if (unnamed !== undefined && !followSpan(this.stream, unnamed)) return false;
    if (unnamedElsewhere !== undefined) {
      for (const span of unnamedElsewhere.values()) if (!followSpan(this.stream, span)) return false;
    }
    if (named === undefined || this.isNamed) return true;
    for (const span of named.values()) if (!followSpan(this.stream, span)) return false;
    return true;
  }

  /**
   * Whether this call uses every buffer that the span does. Whoever waits for one of them must then wait for this call
   * anyway, so it can join the span.
   * @param {Span} span
   */
  #usesAllOf(span) {
    if (span.buffers === 0) return true;
    if (this.isNamed) return false;
    let count = 0;
    for (let index = 0; index < this.resources.length; index++) {
      const resource = this.resources[index];
      const { isExclusive, unnamed } = resource.usage;
      if (isExclusive && unnamed === span && this.resources.indexOf(resource) === index) count++;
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
        noteNamedUse(usage, stream, span);
      } else if (usage.isExclusive) {
        if (usage.unnamed !== span) span.buffers++;
        usage.unnamed = span;
        usage.named = undefined;
      } else if (usage.unnamed !== span) {
        noteSharedUse(usage, span);
      }
    }
    if (!this.isLaunch) endSpan(stream);
  }
}

module.exports = { Work };
