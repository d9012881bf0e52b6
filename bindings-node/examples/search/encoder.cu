// The kernels of a BERT encoder. encoder.js defines WIDTH, the length of a token's vector, and INNER, a multiple of it.
//
// A batch is a matrix with a row for each token. Its texts follow one another, with no padding between them.

#include <cuda_fp16.h>

struct Token {
  int id;
  int first, end;  // The rows of its text.
};

const unsigned ALL_LANES = 0xffffffff;

__device__ void operator+=(float2 &a, float2 b) { a = {a.x + b.x, a.y + b.y}; }
__device__ float2 operator*(float2 a, float by) { return {a.x * by, a.y * by}; }

// Combines a value over each group of so many neighbouring lanes.
__device__ float sum_over(int lanes, float value) {
  for (int step = 1; step < lanes; step *= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

__device__ float max_over(int lanes, float value) {
  for (int step = 1; step < lanes; step *= 2) value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

// One row of a matrix, which the 32 lanes of a warp hold between them.
struct Row {
  static const int PAIRS = WIDTH / 64;
  float2 pairs[PAIRS] = {};

  __device__ Row &add(const half *matrix, int row) {
    const half2 *from = (const half2 *)(matrix + row * WIDTH);
    for (int i = 0; i < PAIRS; i++) pairs[i] += __half22float2(from[32 * i + threadIdx.x]);
    return *this;
  }

  // Layer normalisation. `norm` has a row of weights, and then a row of biases.
  __device__ void store_normalised(half *matrix, int row, const half *norm, float epsilon) const {
    const Row weight = Row().add(norm, 0), bias = Row().add(norm, 1);
    float sum = 0, squares = 0;
    for (float2 pair : pairs) sum += pair.x + pair.y;
    const float mean = sum_over(32, sum) / WIDTH;
    for (float2 pair : pairs) squares += (pair.x - mean) * (pair.x - mean) + (pair.y - mean) * (pair.y - mean);
    const float scale = rsqrtf(sum_over(32, squares) / WIDTH + epsilon);
    for (int i = 0; i < PAIRS; i++) {
      const float x = (pairs[i].x - mean) * scale * weight.pairs[i].x + bias.pairs[i].x;
      const float y = (pairs[i].y - mean) * scale * weight.pairs[i].y + bias.pairs[i].y;
      ((half2 *)(matrix + row * WIDTH))[32 * i + threadIdx.x] = __floats2half2_rn(x, y);
    }
  }
};

// These two give each row a warp.
extern "C" __global__ void embed(const Token *tokens, const half *words, const half *positions, const half *types,
                                 const half *norm, float epsilon, half *x) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  const Token token = tokens[row];
  Row().add(words, token.id).add(positions, row - token.first).add(types, 0).store_normalised(x, row, norm, epsilon);
}

extern "C" __global__ void add_and_normalise(half *x, const half *update, const half *norm, float epsilon) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  Row().add(x, row).add(update, row).store_normalised(x, row, norm, epsilon);
}

// Tensor cores multiply tiles of 8 x 8. Lane 4r + c of a warp holds columns 2c and 2c + 1 of a tile's row r.
typedef unsigned Tile;

__device__ Tile tile_of(float x, float y) {
  const half2 pair = __floats2half2_rn(x, y);
  return (const Tile &)pair;
}

// Adds a0 b' to c0, and a1 b' to c1, where b' is the transpose of b.
__device__ void multiply_add(float2 &c0, float2 &c1, Tile a0, Tile a1, Tile b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(c0.x), "+f"(c0.y), "+f"(c1.x), "+f"(c1.y)
      : "r"(a0), "r"(a1), "r"(b));
}

__device__ Tile transposed(Tile tile) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(tile));
  return tile;
}

// A head has 32 columns, so 8 of its rows make four tiles. A lane takes 8 neighbouring columns in one load. That
// shuffles the columns among the tiles, which does no harm, since queries, keys, values and results are all alike.
struct alignas(16) Tiles {
  Tile tile[4];
};

// Each row of `qkv` has a query, a key and a value. A warp computes one head for 16 rows. It goes through their texts
// 32 keys at a time, and keeps a running softmax, as FlashAttention does.
extern "C" __global__ void attend(const Token *tokens, int rows, const half *qkv, half *out) {
  const float SCALE = 1.442695f / sqrtf(32);  // With log2(e), for exp2f.
  const int top = 16 * (blockIdx.x * blockDim.y + threadIdx.y), r = threadIdx.x / 4, c = threadIdx.x % 4;
  if (top >= rows) return;
  const int column = 32 * blockIdx.y + 8 * c, end = tokens[top + 15].end;
  const auto load = [&](int row, int part) { return *(const Tiles *)&qkv[(3 * row + part) * WIDTH + column]; };

  // Each lane works on two rows, 8 apart.
  const Token own[2] = {tokens[top + r], tokens[top + r + 8]};
  const Tiles query[2] = {load(top + r, 0), load(top + r + 8, 0)};
  float highest[2] = {-1e30f, -1e30f}, total[2] = {};
  float2 result[2][4] = {};

  for (int start = tokens[top].first; start < end; start += 32) {
    float2 scores[2][4] = {};
    Tiles values[4];
    for (int k = 0; k < 4; k++) {
      const int row = min(start + 8 * k + r, end - 1);
      const Tiles key = load(row, 1);
      values[k] = load(row, 2);
      for (int i = 0; i < 4; i++) {
        multiply_add(scores[0][k], scores[1][k], query[0].tile[i], query[1].tile[i], key.tile[i]);
      }
    }

    Tile weights[2][4];
    for (int j = 0; j < 2; j++) {
      const auto masked = [&](float score, int row) {
        return own[j].first <= row && row < own[j].end ? score * SCALE : -3e38f;
      };
      float high = highest[j];
      for (int k = 0; k < 4; k++) {
        const int row = start + 8 * k + 2 * c;
        scores[j][k] = {masked(scores[j][k].x, row), masked(scores[j][k].y, row + 1)};
        high = fmaxf(high, fmaxf(scores[j][k].x, scores[j][k].y));
      }
      high = max_over(4, high);
      const float fade = exp2f(highest[j] - high);
      highest[j] = high;
      total[j] *= fade;
      for (float2 &pair : result[j]) pair = pair * fade;
      for (int k = 0; k < 4; k++) {
        const float2 weight = {exp2f(scores[j][k].x - high), exp2f(scores[j][k].y - high)};
        total[j] += weight.x + weight.y;
        weights[j][k] = tile_of(weight.x, weight.y);
      }
    }

    for (int k = 0; k < 4; k++) {
      for (int i = 0; i < 4; i++) {
        multiply_add(result[0][i], result[1][i], weights[0][k], weights[1][k], transposed(values[k].tile[i]));
      }
    }
  }

  for (int j = 0; j < 2; j++) {
    const float scale = 1 / sum_over(4, total[j]);
    Tiles tiles;
    for (int i = 0; i < 4; i++) tiles.tile[i] = tile_of(result[j][i].x * scale, result[j][i].y * scale);
    *(Tiles *)&out[(top + r + 8 * j) * WIDTH + column] = tiles;
  }
}

// A linear layer for a few rows, where it is quicker than cuBLAS. `weight` has a row of K numbers for each column of
// `out`. A block makes 16 rows of 8 columns, and its warps share each sum.
template <int K, bool HAS_GELU> __device__ void linear(const half *x, const half *weight, const half *bias, half *out) {
  __shared__ float2 parts[WIDTH / 32][2][32];
  const int row = 16 * blockIdx.y + threadIdx.x / 4, left = 8 * blockIdx.x, c = threadIdx.x % 4;
  float2 sum = __half22float2(*(const half2 *)&bias[left + 2 * c]), upper = {}, lower = {};
#pragma unroll
  for (int from = 0; from < K; from += WIDTH) {
    const int at = from + 32 * threadIdx.y + 8 * c;
    const Tiles a0 = *(const Tiles *)&x[row * K + at], a1 = *(const Tiles *)&x[(row + 8) * K + at];
    const Tiles b = *(const Tiles *)&weight[(left + threadIdx.x / 4) * K + at];
    for (int i = 0; i < 4; i++) multiply_add(upper, lower, a0.tile[i], a1.tile[i], b.tile[i]);
  }
  parts[threadIdx.y][0][threadIdx.x] = upper;
  parts[threadIdx.y][1][threadIdx.x] = lower;
  __syncthreads();

  if (threadIdx.y >= 2) return;
  for (const auto &part : parts) sum += part[threadIdx.y][threadIdx.x];
  if (HAS_GELU) sum = {sum.x * normcdff(sum.x), sum.y * normcdff(sum.y)};
  *(half2 *)&out[(row + 8 * threadIdx.y) * 8 * gridDim.x + left + 2 * c] = __float22half2_rn(sum);
}

extern "C" __global__ void project(const half *x, const half *weight, const half *bias, half *out) {
  linear<WIDTH, false>(x, weight, bias, out);
}

extern "C" __global__ void expand(const half *x, const half *weight, const half *bias, half *out) {
  linear<WIDTH, true>(x, weight, bias, out);
}

extern "C" __global__ void contract(const half *x, const half *weight, const half *bias, half *out) {
  linear<INNER, false>(x, weight, bias, out);
}

// A text's embedding is the mean of its rows, scaled to length 1. A block of 16 warps takes a text.
extern "C" __global__ void pool(const int *starts, const half *x, float *embeddings) {
  __shared__ float2 parts[16][Row::PAIRS][32];
  Row sum;
#pragma unroll 4
  for (int row = starts[blockIdx.x] + threadIdx.y; row < starts[blockIdx.x + 1]; row += 16) sum.add(x, row);
  for (int i = 0; i < Row::PAIRS; i++) parts[threadIdx.y][i][threadIdx.x] = sum.pairs[i];
  __syncthreads();

  if (threadIdx.y > 0) return;
  float squares = 1e-24f;
  for (int i = 0; i < Row::PAIRS; i++) {
    for (int warp = 1; warp < 16; warp++) sum.pairs[i] += parts[warp][i][threadIdx.x];
    squares += sum.pairs[i].x * sum.pairs[i].x + sum.pairs[i].y * sum.pairs[i].y;
  }
  const float scale = rsqrtf(sum_over(32, squares));
  float2 *embedding = (float2 *)(embeddings + blockIdx.x * WIDTH);
  for (int i = 0; i < Row::PAIRS; i++) embedding[32 * i + threadIdx.x] = sum.pairs[i] * scale;
}
