/// <reference lib="esnext.disposable" />

import type {
  BufferPart,
  Device,
  DeviceBuffer,
  FunctionStep,
  MakeOptions,
  Placeholder,
  Pool,
  PoolObject,
  StreamOptions,
  WaitOptions,
} from '../lib/cuhold';

/** Loads the library, and cuBLAS with it. Without cuBLAS it rejects with `CUHOLD_ERR_UNSUPPORTED`. */
export function load(gpu: Device, options?: WaitOptions | MakeOptions): Promise<Blas>;

/** A product as a job's step, for a pool that has loaded 'cuhold/blas'. A size may be a run's `scalar`. */
export function step(
  options: Product<Placeholder, number | Placeholder>,
  a: Placeholder,
  b: Placeholder,
  c: Placeholder,
): FunctionStep;

/**
 * Has each member of a pool, and each standby, load cuBLAS's kernel for a product, so that no run waits for that after
 * a restart. This lasts until the object is closed or collected.
 */
export function prepare(pool: Pool, options: Product<Placeholder, number>): Promise<PoolObject>;

export interface Blas extends Disposable {
  /** Whether it can be used now: it is neither closed nor stale, and its device is not lost. */
  readonly valid: boolean;
  /** Whether it was loaded to outlive a restart. */
  readonly durable: boolean;
  /** Queues c = activation(a b + bias). If a buffer is too small, reading `c` fails, as does the next wait. */
  matmul(options: MatmulOptions, a: Operand, b: Operand, c: Operand): void;
  /** Refuses new products. Those already queued still finish. Never waits, and is harmless twice. */
  close(): void;
}

/** A placeholder, here or as a size, is for a product that is being recorded. */
export type Operand = DeviceBuffer | BufferPart | Placeholder;

export interface MatmulOptions extends Product<Operand, number | Placeholder>, StreamOptions {}

/** Matrices are row-major, with no gaps: `a` is m x k, `b` is k x n, and `c` is m x n. */
export interface Product<Pointer, Size> {
  /** Of every operand. Sums are in f32, or in f64 for 'f64'. */
  type: 'f16' | 'bf16' | 'f32' | 'f64';
  m: Size;
  n: Size;
  k: Size;
  /** How many products. Each operand holds their matrices one after another. 1 by default. */
  batch?: Size;
  /** `a` is stored as k x m. */
  transposeA?: boolean;
  /** `b` is stored as n x k. */
  transposeB?: boolean;
  /** One matrix of `a` serves the whole batch. */
  sharedA?: boolean;
  /** One matrix of `b` serves the whole batch. */
  sharedB?: boolean;
  /** n numbers, which are added to each row. */
  bias?: Pointer | null;
  /** Applied after the bias. 'gelu' is the exact one, and 'gelu-tanh' its approximation. */
  activation?: 'relu' | 'gelu' | 'gelu-tanh';
  /** Lets an 'f32' product round its inputs to 11 significant bits, to use tensor cores. Other types ignore it. */
  tf32?: boolean;
}
