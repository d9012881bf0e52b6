// A real fault in a pool, of the kind that does not recur when the run is repeated.
'use strict';

// A restart forgets what kernels wrote to a variable.
const SOURCE = `
  __device__ int is_armed;
  extern "C" __global__ void arm() { is_armed = 1; }
  extern "C" __global__ void fire(int *nowhere) { if (is_armed) *nowhere = 1; }`;

/**
 * Gives a function that costs a member one illegal access, and ends when the pool has recovered.
 * @param {import('..').Pool} pool It has one member.
 */
async function faultOnce(pool) {
  await pool.compile(SOURCE);
  const arm = pool.createJob([{ kernel: 'arm', grid: 1, block: 1, args: [] }]);
  const fire = pool.createJob([{ kernel: 'fire', grid: 1, block: 1, args: [null] }]);
  return async () => {
    await arm.run();
    await fire.run();
  };
}

module.exports = { faultOnce };
