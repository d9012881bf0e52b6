'use strict';

const { DeviceBuffer } = require('./buffer');
const { MAX_U32, checkInteger, checkOptions, checkType } = require('./check');
const { DEADLINE_OPTIONS } = require('./deadline');
const { Handle, slotOf } = require('./handle');
const { call, make } = require('./inbox');
const { launch } = require('./launch');
const { native } = require('./native');
const { Slot, holding } = require('./slot');
const { usagesOfModule } = require('./usage');

/** @import * as api from './cuhold' */

const OCCUPANCY_OPTIONS = ['block', 'sharedBytes', ...DEADLINE_OPTIONS];

/** @implements {api.Module} */
class Module extends Handle {
  #log;
  #usages = usagesOfModule();

  /** @param {Slot} slot */
  constructor(slot, log = '') {
    super(slot);
    this.#log = log;
  }

  get log() {
    return this.#log;
  }

  /** @param {string} name */
  kernel(name) {
    const module = slotOf(this, 'module');
    checkType(name ?? null, "a kernel's name", 'string');
    const kernel = new Slot('kernel', native.findKernel(module.id, name), module.gpu, module.stream);
    kernel.usage = this.#usages.launches;
    return new Kernel(kernel, name);
  }

  /**
   * @param {string} name
   * @param {api.WaitOptions} options
   */
  async global(name, options = {}) {
    const module = slotOf(this, 'module');
    checkType(name ?? null, "a variable's name", 'string');
    checkOptions(options, DEADLINE_OPTIONS);
    const { gpu, stream } = module;
    const deadline = gpu.owner.deadline('finding the variable', options);
    return holding([module], async () => {
      const id = await make(gpu.owner, deadline, (inbox, ticket) => native.findGlobal(inbox, ticket, module.id, name));
      try {
        const buffer = new Slot('buffer', id, gpu, stream, native.bufferSize(id));
        buffer.usage = this.#usages.variables;
        return new DeviceBuffer(buffer);
      } catch (error) {
        native.close(id);
        throw error;
      }
    });
  }
}

/** @implements {api.Kernel} */
class Kernel extends Handle {
  #name;

  /**
   * @param {Slot} slot
   * @param {string} name
   */
  constructor(slot, name) {
    super(slot);
    this.#name = name;
  }

  get name() {
    return this.#name;
  }

  get properties() {
    return Object.freeze(native.kernelProperties(slotOf(this, 'kernel').id));
  }

  /** @param {api.OccupancyOptions} options */
  async occupancy(options = {}) {
    const kernel = slotOf(this, 'kernel');
    checkOptions(options, OCCUPANCY_OPTIONS);
    const { block, sharedBytes = 0 } = options;
    const threads = block === undefined ? 0 : checkInteger(block, 'block', 1, MAX_U32);
    checkInteger(sharedBytes, 'sharedBytes', 0, MAX_U32);
    const deadline = kernel.gpu.owner.deadline('the occupancy query', options);
    return holding([kernel], () =>
      call(deadline, (inbox, ticket) => native.occupancy(inbox, ticket, kernel.id, threads, sharedBytes)),
    );
  }

  /**
   * @param {api.LaunchOptions} options
   * @param {api.Argument[]} args
   */
  launch(options, ...args) {
    launch(slotOf(this, 'kernel'), this.#name, options, args);
  }
}

module.exports = { Module };
