// What `src/` exports. The doc comments are there.

import type { DeviceProperties, ErrorCode, HandleInfo, Health, KernelProperties, PoolInfo, Report } from './cuhold';

export interface Failure {
  code: ErrorCode;
  message: string;
}

export interface Letter {
  ticket: number;
  value?: any;
  failure?: Failure;
  log?: string;
}

export interface Options {
  mode?: string;
  hangTimeoutMs: number;
  memoryLimit: number;
  callTimeoutMs: number;
  standby: boolean;
  program?: string;
}

export interface Order {
  source: string;
  name?: string;
  architecture?: string;
  options: string[];
  headerNames: string[];
  headerTexts: string[];
  includePaths: string[];
  instantiations: string[];
  cache: boolean;
  timeoutMs: number;
}

export interface PoolOptions {
  ordinals: number[];
  workersPerGpu: number;
  inFlight: number;
  queueLimit: number;
  tries: number;
}

export interface End {
  stream: bigint;
  buffer: bigint;
  offset: number;
}

export interface Addon {
  init(options: Options): bigint;
  shutDownAtEnd(): void;
  noteExit(ms: number, isMainThread: boolean): void;
  shutdownSync(instance: bigint, timeoutMs: number): Report;

  openInbox(wake: () => void): number;
  takeLetters(inbox: number): (number | Letter)[];
  keepAlive(inbox: number, alive: boolean): void;
  watch(inbox: number, ticket: number, handle: bigint, when: number): bigint;
  WHEN_DONE: number;
  WHEN_ROOM: number;
  WHEN_LOST: number;
  WHEN_RESTARTED: number;

  listDevices(inbox: number, ticket: number): void;
  openDevice(inbox: number, ticket: number, instance: bigint, ordinal: number): void;
  restartDevice(inbox: number, ticket: number, device: bigint, timeoutMs: number): void;
  trimDevice(inbox: number, ticket: number, device: bigint): void;
  deviceMemory(inbox: number, ticket: number, device: bigint): void;
  createStream(inbox: number, ticket: number, device: bigint): void;
  alloc(inbox: number, ticket: number, device: bigint, bytes: number, zeroed: boolean, pollUs: number): bigint | null;
  loadModule(inbox: number, ticket: number, device: bigint, image: ArrayBufferView): void;
  elapsed(inbox: number, ticket: number, from: bigint, to: bigint, timeoutMs: number): void;
  shutdown(inbox: number, ticket: number, instance: bigint, timeoutMs: number): void;
  findGlobal(inbox: number, ticket: number, module: bigint, name: string): void;
  occupancy(inbox: number, ticket: number, kernel: bigint, threads: number, sharedBytes: number): void;
  copyAcross(inbox: number, ticket: number, to: End, from: End, bytes: number, timeoutMs: number): void;

  compileImage(inbox: number, ticket: number, instance: bigint, order: Order): void;
  compileModule(inbox: number, ticket: number, device: bigint, order: Order): void;
  compileForPool(inbox: number, ticket: number, pool: bigint, order: Order): void;
  imageBytes(image: bigint): Uint8Array;

  createPool(inbox: number, ticket: number, instance: bigint, options: PoolOptions): void;
  poolLoad(inbox: number, ticket: number, pool: bigint, image: ArrayBufferView): void;
  poolConstant(inbox: number, ticket: number, pool: bigint, data: ArrayBufferView): void;
  poolPrepareGlobal(inbox: number, ticket: number, pool: bigint, name: string, bytes: number): void;
  poolSetGlobal(pool: bigint, name: string, value: ArrayBufferView, bytes: number): void;
  poolTrim(inbox: number, ticket: number, pool: bigint): void;
  machineBytes(): number;
  cancelCall(inbox: number, ticket: number): void;
  poolInfo(pool: bigint): Omit<PoolInfo, 'backlog'>;
  checkElement(job: bigint, role: number, index: number, element: number): void;
  poolHealth(pool: bigint, member: number): Health;
  createJob(pool: bigint, kernels: string[], words: ArrayBuffer): bigint;
  pollRun(claim: bigint): boolean;
  submitRun(words: ArrayBuffer, inputs: ArrayBufferView[]): bigint | null;
  readOutput(claim: bigint, index: number, to: ArrayBufferView, bytes: number, isLast: boolean): boolean;
  readOutputPart(claim: bigint, index: number, to: ArrayBufferView, total: number, offset: number, bytes: number): void;
  closeClaim(inbox: number, ticket: number, claim: bigint): void;

  close(handle: bigint): boolean;
  labelHandle(handle: bigint, label: string): void;
  listHandles(instance: bigint): HandleInfo[];
  checkHandle(handle: bigint): Failure | null;
  adjustExternalMemory(bytes: number): void;
  deviceProperties(device: bigint): DeviceProperties;
  health(device: bigint): Health;
  abort(device: bigint): void;
  pollDevice(device: bigint): boolean;
  pollStream(stream: bigint): boolean;
  pollEvent(event: bigint): boolean;
  createEvent(device: bigint): bigint;
  recordEvent(stream: bigint, event: bigint): boolean;
  waitEvent(stream: bigint, event: bigint): boolean;
  streamPosition(stream: bigint): number | null;
  follow(stream: bigint, other: bigint, position: number): boolean;
  hasReached(stream: bigint, position: number): boolean;
  findKernel(module: bigint, name: string): bigint;
  parameterName(kernelOrPool: bigint, kernelInPool: string | null, index: number): string;
  kernelProperties(kernel: bigint): KernelProperties;
  bufferSize(buffer: bigint): number;
  launch(words: ArrayBuffer): boolean;
  checkLaunch(words: ArrayBuffer): void;
  accept(stream: bigint, buffer: bigint): boolean;
  spoil(stream: bigint, buffer: bigint, offset: number, bytes: number, code: string, message: string): void;
  fill(stream: bigint, to: bigint, offset: number, bytes: number, value: Uint8Array): boolean;
  copy(stream: bigint, to: bigint, toOffset: number, from: bigint, fromOffset: number, bytes: number): boolean;
  beginTransfer(stream: bigint, buffer: bigint, offset: number, bytes: number, upload: boolean): bigint;
  stepTransfer(transfer: bigint, array: ArrayBufferView, bytes: number, sliceUs: number): number;
  QUEUED: number;
  DONE: number;
  BLOCKED: number;
}
