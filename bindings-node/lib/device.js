'use strict';

const { EventEmitter } = require('node:events');
const { DeviceBuffer } = require('./buffer');
const { checkBytes, checkImage, checkInteger, checkOptions, checkType } = require('./check');
const { compile } = require('./compile');
const { DEADLINE_OPTIONS } = require('./deadline');
const { elementOf } = require('./element');
const { invalid, show } = require('./errors');
const { Event } = require('./event');
const { withRoom } = require('./garbage');
const { Handle, openSlotOf, slotOf, streamFor } = require('./handle');
const { call, make, pollUs } = require('./inbox');
const { Module } = require('./module');
const { native } = require('./native');
const { checkBacklog } = require('./order');
const { Slot, holding } = require('./slot');
const { Stream } = require('./stream');
const { Transfer, takeIfSmall } = require('./transfer');
const { Work } = require('./usage');
const { waitForDevice, waitForStream } = require('./wait');

/** @import * as api from './cuhold' */
/** @import { Deadline } from './deadline' */
/** @import { Owner } from './owner' */
/** @typedef {(...args: any[]) => void} Listener */

const STREAM_OPTIONS = ['stream', ...DEADLINE_OPTIONS];
const ALLOC_OPTIONS = ['zeroed', ...DEADLINE_OPTIONS];
/** 'error' is never emitted, but `once` and `on` of node:events listen for it. */
const EVENTS = ['lost', 'restart', 'error'];

/** @implements {api.Device} */
class Device extends Handle {
  #properties;
  #defaultStream;
  #events = new EventEmitter();

  /**
   * @param {Slot} slot
   * @param {api.DeviceProperties} properties
   */
  constructor(slot, properties) {
    super(slot);
    this.#properties = properties;
    this.#defaultStream = new Stream(slot.stream);
    const { recovery, owner } = slot.gpu;
    recovery.add(slot);
    if (owner.policy.autoRestart || owner.policy.restore) recovery.follow(slot, this, this.#events);
  }

  get properties() {
    return this.#properties;
  }

  get defaultStream() {
    return this.#defaultStream;
  }

  close() {
    super.close();
    this.#defaultStream.close();
  }

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  on(name, listener) {
    return this.#listen('on', name, listener);
  }

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  once(name, listener) {
    return this.#listen('once', name, listener);
  }

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  off(name, listener) {
    checkListener(name, listener);
    this.#events.off(name, listener);
    return this;
  }

  /**
   * @param {'on' | 'once'} method
   * @param {string} name
   * @param {Listener} listener
   */
  #listen(method, name, listener) {
    const device = openSlotOf(this, 'device');
    checkListener(name, listener);
    this.#events[method](name, listener);
    device.gpu.recovery.follow(device, this, this.#events);
    return this;
  }

  health() {
    const device = openSlotOf(this, 'device');
    return device.gpu.recovery.health(device);
  }

  abort() {
    const device = openSlotOf(this, 'device');
    device.gpu.recovery.abort(device);
  }

  /** @param {api.WaitOptions} options */
  async restart(options = {}) {
    const device = openSlotOf(this, 'device');
    checkOptions(options, DEADLINE_OPTIONS);
    const deadline = device.gpu.owner.deadline('the restart', options);
    await holding([device], () => device.gpu.recovery.restart(device, deadline));
  }

  /** @param {api.WaitOptions} options */
  async memory(options = {}) {
    const device = slotOf(this, 'device');
    checkOptions(options, DEADLINE_OPTIONS);
    const deadline = device.gpu.owner.deadline('the memory query', options);
    return holding([device], () => call(deadline, (inbox, ticket) => native.deviceMemory(inbox, ticket, device.id)));
  }

  /** @param {api.WaitOptions} options */
  async trim(options = {}) {
    const device = slotOf(this, 'device');
    checkOptions(options, DEADLINE_OPTIONS);
    const deadline = device.gpu.owner.deadline('memory to be given back', options);
    await holding([device], () => call(deadline, (inbox, ticket) => native.trimDevice(inbox, ticket, device.id)));
  }

  /** @param {api.WaitOptions & api.StreamOptions} options */
  async wait(options = {}) {
    const device = slotOf(this, 'device');
    checkOptions(options, STREAM_OPTIONS);
    const deadline = device.gpu.owner.deadline("the GPU's work", options);
    const { stream } = options;
    if (stream === undefined) await waitForDevice(device, deadline);
    else await waitForStream(streamFor(device, stream), deadline);
  }

  /** @param {api.WaitOptions} options */
  async createStream(options = {}) {
    const device = slotOf(this, 'device');
    checkOptions(options, DEADLINE_OPTIONS);
    const { gpu, id } = device;
    const deadline = gpu.owner.deadline('making the stream', options);
    return holding([device], async () => new Stream(new Slot('stream', await newStream(gpu.owner, id, deadline), gpu)));
  }

  createEvent() {
    const device = slotOf(this, 'device');
    return new Event(new Slot('event', native.createEvent(device.id), device.gpu, device.stream));
  }

  /**
   * @param {number} byteLength
   * @param {api.AllocOptions} options
   */
  async alloc(byteLength, options = {}) {
    const device = slotOf(this, 'device');
    checkInteger(byteLength, 'byteLength');
    checkOptions(options, ALLOC_OPTIONS);
    const { zeroed = true } = options;
    checkType(zeroed, 'zeroed', 'boolean');
    const deadline = device.gpu.owner.deadline('the allocation', options);
    return holding([device], async () => new DeviceBuffer(await allocate(device, byteLength, zeroed, deadline)));
  }

  /**
   * @param {api.Bytes} data
   * @param {api.WaitOptions & api.StreamOptions} options
   */
  async upload(data, options = {}) {
    checkOptions(options, STREAM_OPTIONS);
    const { stream: named, timeoutMs, signal } = options;
    const device = slotOf(this, 'device');
    const array = takeIfSmall(checkBytes(data, 'the data'));
    const stream = streamFor(device, named);
    const deadline = device.gpu.owner.deadline('the upload', { timeoutMs, signal });
    return holding([device, stream], async () => {
      const buffer = await allocate(device, array.byteLength, false, deadline);
      buffer.element = elementOf(data);
      try {
        checkBacklog(stream);
        const target = { buffer, offset: 0, bytes: buffer.bytes };
        await new Transfer(new Work(stream, named !== undefined, [buffer], target), target, array, deadline).run(true);
      } catch (error) {
        buffer.close();
        throw error;
      }
      return new DeviceBuffer(buffer);
    });
  }

  /**
   * @param {string | api.Bytes} image
   * @param {api.WaitOptions} options
   */
  async load(image, options = {}) {
    const device = slotOf(this, 'device');
    const bytes = checkImage(image);
    checkOptions(options, DEADLINE_OPTIONS);
    const { owner } = device.gpu;
    const deadline = owner.deadline('loading the module', options);
    return holding([device], async () => {
      const id = await make(owner, deadline, (inbox, ticket) => native.loadModule(inbox, ticket, device.id, bytes));
      return new Module(new Slot('module', id, device.gpu, device.stream));
    });
  }

  /**
   * @param {string | api.Bytes} source
   * @param {api.CompileOptions} options
   */
  async compile(source, options = {}) {
    const device = slotOf(this, 'device');
    return holding([device], async () => {
      const { value, log } = await compile(device.gpu.owner, source, options, (inbox, ticket, order) =>
        native.compileModule(inbox, ticket, device.id, order),
      );
      return new Module(new Slot('module', value, device.gpu, device.stream), log);
    });
  }

  /**
   * @template {keyof api.DeviceEvents} E
   * @param {E} event
   * @param {(...args: api.DeviceEvents[E]) => void} listener
   */
  removeListener(event, listener) {
    return this.off(event, listener);
  }
}

/**
 * @param {string} name
 * @param {unknown} listener
 */
function checkListener(name, listener) {
  if (!EVENTS.includes(name)) throw invalid(`the events are 'lost' and 'restart', not ${show(name)}`);
  checkType(listener ?? null, 'the listener', 'function');
}

/**
 * @param {Slot} device
 * @param {number} bytes
 * @param {boolean} zeroed
 * @param {Deadline} deadline
 */
async function allocate({ id, gpu, stream }, bytes, zeroed, deadline) {
  // A signal that is aborted right after the call must still stop it.
  const us = deadline.signal ? 0 : pollUs();
  const buffer = await make(gpu.owner, deadline, (inbox, ticket) => native.alloc(inbox, ticket, id, bytes, zeroed, us));
  return new Slot('buffer', buffer, gpu, stream, bytes);
}

/**
 * @param {Owner} owner
 * @param {bigint} device
 * @param {Deadline} deadline
 */
function newStream(owner, device, deadline) {
  return withRoom(() => make(owner, deadline, (inbox, ticket) => native.createStream(inbox, ticket, device)));
}

/**
 * @param {Owner} owner
 * @param {number} ordinal
 * @param {Deadline} deadline
 */
async function openDevice(owner, ordinal, deadline) {
  const id = await make(owner, deadline, (inbox, ticket) => native.openDevice(inbox, ticket, owner.id, ordinal));
  try {
    const properties = Object.freeze(native.deviceProperties(id));
    const stream = await newStream(owner, id, deadline);
    const gpu = owner.gpu(ordinal);
    return new Device(new Slot('device', id, gpu, new Slot('stream', stream, gpu)), properties);
  } catch (error) {
    native.close(id);
    throw error;
  }
}

module.exports = { openDevice };
