/* The flags of cuhold/blas, the library of matrix products, for C and C++. docs/blas.md is the manual.
 *
 * Load CUHOLD_BLAS as any other library. For each T of f16, bf16, f32 and f64, it has these functions:
 *
 *   matmul_T(const T *a, const T *b, T *c, uint32_t m, uint32_t n, uint32_t k)
 *   gemm_T(const T *a, const T *b, const T *bias, T *c, uint32_t m, uint32_t n, uint32_t k, uint32_t batch,
 *          uint32_t flags)
 *   prepare_T(uint32_t m, uint32_t n, uint32_t k, uint32_t batch, uint32_t flags, uint32_t has_bias)
 *
 * Matrices are row-major, with no gaps: a is m x k, b is k x n, and c is m x n. matmul sets c to a b. gemm sets each of
 * `batch` matrices of c to activation(a b + bias), where bias is null or a row of n numbers. prepare has
 * cuBLAS load what such a gemm needs. It makes an object, so a durable call of it is repeated in each standby. */

#ifndef CUHOLD_BLAS_H
#define CUHOLD_BLAS_H

#define CUHOLD_BLAS "cuhold/blas"

/* a is stored as k x m; b is stored as n x k. */
#define CUHOLD_BLAS_TRANSPOSE_A 1u
#define CUHOLD_BLAS_TRANSPOSE_B 2u

/* One matrix of a, or of b, serves the whole batch. */
#define CUHOLD_BLAS_SHARED_A 4u
#define CUHOLD_BLAS_SHARED_B 8u

/* At most one activation. GELU is the exact one, and GELU_TANH its approximation. */
#define CUHOLD_BLAS_RELU 16u
#define CUHOLD_BLAS_GELU 32u
#define CUHOLD_BLAS_GELU_TANH 64u

/* An f32 product may round its inputs to 11 significant bits, to use tensor cores. Other types ignore this. */
#define CUHOLD_BLAS_TF32 128u

#endif
