// Generated from bindings-node/src by `make addon-types`. Do not edit. The doc comments are in the source.

import type * as api from '../cuhold';

// The Rust types that convert themselves.
type Id = bigint
type Memory = ArrayBufferView
type Packed = ArrayBuffer
type Copied = Uint8Array

export enum Allocation {
  zeroed = 0,
  uninitialised = 1,
  durable = 2
}
export enum ArgumentType {
  buffer = 0,
  part = 1,
  pinned = 2,
  structure = 3,
  array = 4,
  null = 5,
  bool = 6,
  number = 7,
  integer = 8,
  unsigned = 9,
  i8 = 10,
  u8 = 11,
  i16 = 12,
  u16 = 13,
  i32 = 14,
  u32 = 15,
  i64 = 16,
  u64 = 17,
  f16 = 18,
  bf16 = 19,
  f32 = 20,
  f64 = 21,
  input = 22,
  output = 23,
  scratch = 24,
  constant = 25,
  constant_part = 26,
  text = 27,
  list = 28,
  tensor = 29,
  handle = 30,
  object = 31,
  texture = 32,
  surface = 33,
  tensor_map = 34,
  scalar = 35
}
export interface ArrayOptions {
  element: string
  channels: number
  width: number
  height: number
  depth: number
  flags: number
}
export interface Borrowing {
  address: Id
  bytes: number
  rawStream: Id
  returnId: number
  isFinalizedEarly: boolean
}
export interface ClientInfo {
  number: number
  pid: number
  uid: number
  connectedMs: number
  unfinished: number
  succeeded: number
  failed: number
  cancelled: number
  losses: number
  waitedMs: number
  longestWaitMs: number
}
export interface CompileRequest {
  contents: Array<Memory>
  settings: CompileSettings
}
export interface CompileSettings {
  name?: string
  architecture?: string
  options: Array<string>
  headerNames: Array<string>
  inputNames: Array<string | undefined | null>
  includePaths: Array<string>
  instantiations: Array<string>
  link: boolean
  cache: boolean
  durable: boolean
  timeoutMs: number
}
export interface Completion {
  callId: number
  value?: any
  failure?: Failure
  log?: string
}
export interface CopyEnd {
  stream: Id
  buffer: Id
  offset: number
}
export interface DlpackInfo {
  type: string
  shape: Array<number>
}
export interface Extents {
  to: number
  from: number
}
export interface Failure {
  code: api.ErrorCode
  message: string
}
export interface Foreign {
  raw: Id
  isEvent: boolean
}
export interface Formula {
  of: number
  index: number
  text: string
}
export interface HandleInfo {
  id: Id
  kind: string
  label: string
  bytes: number
  ordinal: number | null
  stale: boolean
  durable: boolean
}
export interface Health {
  state: api.Health['state']
  mode: api.Health['mode']
  cause?: string
  suspects?: Array<Suspect>
  restarts: number
  workerPid?: number
  standbyPid?: number
  bufferBytes: number
  durableBytes: number
  busyStreams: number
  unfinishedCommands: number
}
export interface InitOptions {
  mode?: string
  hangTimeoutMs: number
  memoryLimit: number
  callTimeoutMs: number
  standby: boolean
  program?: string
  stackBytes: number
  pendingLaunches: number
  heapBytes: number
  printfBytes: number
}
export interface KernelProperties {
  maxBlockThreads: number
  maxDynamicSharedBytes: number
  staticSharedBytes: number
  constantBytes: number
  localBytes: number
  registers: number
}
export interface ListenOptions {
  path?: string
  jobs: Array<NamedJob>
  group?: string
  maxClients: number
  clientRuns: number
  clientBytes: number
}
export interface MemoryUse {
  totalBytes: number
  freeBytes: number
  bufferBytes: number
  stagingBytes: number
}
export interface NamedJob {
  name: string
  id: Id
}
export interface Occupancy {
  block: number
  grid: number
}
export interface Outcome {
  value: any
  object?: Id
}
export interface Pitched {
  rowBytes: number
  rows: number
  toPitch: number
  fromPitch: number
  layers: number
  toLayerRows: number
  fromLayerRows: number
}
export interface Place {
  pinned: Id
  offset: number
}
export interface PoolInfo {
  members: number
  leftOut: number
  waiting: number
  running: number
  succeeded: number
  failed: number
  retried: number
  losses: number
  restarts: number
}
export interface PoolOptions {
  ordinals: Array<number>
  workersPerGpu: number
  inFlight: number
  queueLimit: number
  tries: number
}
export interface Properties {
  ordinal: number
  name: string
  uuid: string
  memory: number
  computeMajor: number
  computeMinor: number
  multiprocessors: number
  warpSize: number
  maxBlockThreads: number
  maxBlock: [number, number, number]
  maxGrid: [number, number, number]
  maxSharedBytes: number
  driverVersion: number
  isExclusive: boolean
  hasMps: boolean
}
export interface Report {
  leftOpen: number
  contexts: number
  streams: number
  events: number
  modules: number
  buffers: number
  bufferBytes: number
  adopted: number
  abandoned: number
  remaining: number
}
export interface Suspect {
  stream: string
  label?: string
  kernel?: string
  runningMs: number
}
export interface Taking {
  tensor: Id
  form: number
  rawStream: Id
  returnId: number
  isFinalizedEarly: boolean
}
export interface TensorMapOptions {
  boxShape: Array<number>
  steps: Array<number>
  swizzleBytes: number
  prefetchBytes: number
  flags: number
}
export interface TextureOptions {
  flags: number
  address: Array<number>
  border: Array<number>
  element?: string
  channels: number
  width: number
  height: number
  offset: number
  pitch: number
}
export function abort(device: Id): void
export function accept(stream: Id, buffer: Id): boolean
export function acceptObject(stream: Id, object: Id): boolean
export function adjustExternalMemory(bytes: number): void
export function alloc(queue: number, callId: number, device: Id, bytes: number, kind: Allocation, pollUs: number): Id | null
export function allocArray(queue: number, callId: number, device: Id, options: ArrayOptions): void
export function allocAtOnce(device: Id, bytes: number, zeroed: boolean): Id | null
export function allocPinned(queue: number, callId: number, owner: Id, bytes: number, isForPool: boolean): void
export function attribute(queue: number, callId: number, owner: Id, isKernel: boolean, name: string): void
export function attributeNames(): Array<string>
export function beginPinnedTransfer(stream: Id, buffer: Id, offset: number, bytes: number, upload: boolean, pinned: Id, pinnedOffset: number): Id
export function beginRecording(device: Id, durable: boolean, inputs: Array<number>, outputs: Array<number>, scratch: Array<number>): Id
export function beginRun(packed: Packed, inputs: Array<Memory>, places: Array<Place | undefined | null>): Id | null
export function beginTransfer(stream: Id, buffer: Id, offset: number, bytes: number, upload: boolean): Id
export function borrow(queue: number, callId: number, stream: Id, borrowing: Borrowing): void
export function bufferSize(buffer: Id): number
export function cancelCall(queue: number, callId: number): void
export function cancelRun(ticket: Id): boolean
export function checkElement(job: Id, role: number, index: number, element: number): void
export function checkFunction(packed: Packed, forResult: boolean, durable: boolean): void
export function checkGraph(packed: Packed): void
export function checkGraphElement(graph: Id, buffer: Id, element: number): void
export function checkHandle(handle: Id): Failure | null
export function checkLaunch(packed: Packed): void
export function close(handle: Id): boolean
export function compileForPool(queue: number, callId: number, pool: Id, request: CompileRequest): void
export function compileImage(queue: number, callId: number, instance: Id, request: CompileRequest): void
export function compileModule(queue: number, callId: number, device: Id, request: CompileRequest): void
export function connectToPath(queue: number, callId: number, instance: Id, path: string, timeoutMs: number): void
export function connectToPool(queue: number, callId: number, instance: Id, pool: Id, timeoutMs: number): void
export function copy(stream: Id, to: Id, toOffset: number, from: Id, fromOffset: number, bytes: number): boolean
export function copyAcross(queue: number, callId: number, to: CopyEnd, from: CopyEnd, bytes: number, timeoutMs: number): void
export function copyMirror(pinned: Id, offset: number, array: Memory, bytes: number, isBack: boolean): void
export function copyPitched(stream: Id, to: Id, toOffset: number, from: Id, fromOffset: number, pitched: Pitched): boolean
export function createCompletionQueue(wake: () => void): number
export function createEvent(device: Id): Id
export function createJob(pool: Id, kernels: Array<string>, packed: Packed, formulas: Array<Formula>): Id
export function createPool(queue: number, callId: number, instance: Id, options: PoolOptions): void
export function createStream(queue: number, callId: number, device: Id, durable: boolean, priority: number): void
export function createSurface(queue: number, callId: number, array: Id): void
export function createTensorMap(queue: number, callId: number, packed: Packed, given: TensorMapOptions): void
export function createTexture(queue: number, callId: number, buffer: Id, given: TextureOptions): void
export function describeDlpack(tensor: Id, form: number): DlpackInfo
export function deviceMemory(queue: number, callId: number, device: Id): void
export function deviceProperties(device: Id): Properties
export function droppedWrites(device: Id): number
export function elapsed(queue: number, callId: number, from: Id, to: Id, timeoutMs: number): void
export function endRecording(queue: number, callId: number, recorder: Id): void
export function fill(stream: Id, to: Id, offset: number, bytes: number, value: Uint8Array): boolean
export function findFunction(library: Id, name: string): Id
export function findGlobal(queue: number, callId: number, module: Id, name: string): void
export function findKernel(module: Id, name: string): Id
export function follow(stream: Id, other: Id, position: number): boolean
export function followForeign(queue: number, callId: number, stream: Id, foreign: Foreign): void
export function fromDlpack(queue: number, callId: number, stream: Id, taking: Taking): void
export function functionParameterName(callee: Id, index: number): string
export function giveAllBack(): void
export function hasReached(stream: Id, position: number): boolean
export function health(device: Id): Health
export function imageBytes(image: Id): Copied
export function init(options: InitOptions): Id
export function isStale(handle: Id): boolean
export function keepAlive(queue: number, alive: boolean): void
export function kernelProperties(kernel: Id): KernelProperties
export function kernelSignature(kernel: Id): string
export function labelHandle(handle: Id, label: string): void
export function launch(packed: Packed): boolean
export function launchFunction(packed: Packed): boolean
export function launchGraph(packed: Packed): boolean
export function listDevices(queue: number, callId: number): void
export function listHandles(instance: Id): Array<HandleInfo>
export function loadLibrary(queue: number, callId: number, device: Id, path: string, durable: boolean): void
export function loadModule(queue: number, callId: number, device: Id, image: Memory, durable: boolean): void
export function machineBytes(): number
export function noteExit(ms: number, isMainThread: boolean): void
export function occupancy(queue: number, callId: number, kernel: Id, threads: number, sharedBytes: number): void
export function openDevice(queue: number, callId: number, instance: Id, ordinal: number): void
export function parameterName(owner: Id, kernelInPool: string | undefined | null, index: number): string
export function pinnedMemory(pinned: Id, bytes: number, isFinalizedEarly: boolean): ArrayBuffer | null
export function pitchedExtents(pitched: Pitched): Extents
export function pitchedOverlaps(pitched: Pitched, toOffset: number, fromOffset: number): boolean
export function pollDevice(device: Id): boolean
export function pollEvent(event: Id): boolean
export function pollResult(result: Id): Outcome | null
export function pollRun(ticket: Id): boolean
export function pollStream(stream: Id): boolean
export function poolAllocConstant(queue: number, callId: number, pool: Id, bytes: number): void
export function poolBeginWrite(pool: Id, index: number): Id
export function poolClients(pool: Id): Array<ClientInfo>
export function poolCloseIndex(pool: Id, index: number): void
export function poolEndWrite(pool: Id, index: number): void
export function poolHealth(pool: Id, member: number): Health
export function poolInfo(pool: Id): PoolInfo
export function poolListen(queue: number, callId: number, pool: Id, options: ListenOptions): void
export function poolLoad(queue: number, callId: number, pool: Id, image: Memory): void
export function poolLoadLibrary(queue: number, callId: number, pool: Id, path: string): void
export function poolObject(queue: number, callId: number, pool: Id, name: string, packed: Packed): void
export function poolPrepareGlobal(queue: number, callId: number, pool: Id, name: string, bytes: number): void
export function poolPublish(pool: Id, jobs: Array<NamedJob>): void
export function poolSetGlobal(pool: Id, name: string, value: Memory, bytes: number): void
export function poolStopListening(pool: Id): void
export function poolTrim(queue: number, callId: number, pool: Id): void
export function poolUnload(pool: Id, name: string): void
export function poolWriteConstant(pool: Id, index: number, to: number, array: Memory, from: number, bytes: number): Id | null
export function precedeForeign(queue: number, callId: number, stream: Id, foreign: Foreign, timeoutMs: number): void
export function prefer(queue: number, callId: number, kernel: Id, sharedPercent: number, cache: number): void
export function readOutput(ticket: Id, index: number, to: Memory, bytes: number, isLast: boolean): boolean
export function readOutputPart(ticket: Id, index: number, to: Memory, total: number, offset: number, bytes: number): void
export function recordEvent(stream: Id, event: Id): boolean
export function recordTransfer(buffer: CopyEnd, pinned: Id, pinnedOffset: number, bytes: number, rows: Pitched | undefined | null, upload: boolean): void
export function remoteJob(remote: Id, name: string): Id
export function remoteJobNames(remote: Id): Array<string>
export function reportRestored(watch: Id, failure?: string | undefined | null): void
export function restartAutomatically(device: Id): void
export function restartDevice(device: Id): void
export function setPitched(transfer: Id, pitched: Pitched): void
export function shutDownAtEnd(): void
export function shutdown(queue: number, callId: number, instance: Id, timeoutMs: number): void
export function shutdownSync(instance: Id, timeoutMs: number): Report
export function spoil(stream: Id, buffer: Id, offset: number, bytes: number, status: number, message: string): void
export function stepPinnedTransfer(transfer: Id): number
export function stepTransfer(transfer: Id, array: Memory, bytes: number, sliceUs: number): number
export function streamPosition(stream: Id): number | null
export function streamPriority(queue: number, callId: number, stream: Id): void
export function submitFunction(packed: Packed, durable: boolean): Id | null
export function submitRun(packed: Packed, inputs: Array<Memory>): Id | null
export function takeCompletions(queue: number): Array<number | Completion>
export function toDlpack(queue: number, callId: number, stream: Id, packed: Packed, form: number, rawStream: Id, timeoutMs: number): void
export function trimDevice(queue: number, callId: number, device: Id): void
export function waitEvent(stream: Id, event: Id): boolean
export function watch(queue: number, callId: number, handle: Id, when: number): Id
export function writeInput(ticket: Id, index: number, from: Memory, total: number, offset: number, bytes: number): void
