/* eslint no-unused-vars: off -- The samples use them. */
import { init, input, output } from 'cuhold';

const cuda = init();
const pool = await cuda.createPool();
await pool.compile(`
  extern "C" __global__ void look_up(const unsigned *table, const unsigned *key, unsigned *found) {
    *found = table[*key % 3];
  }`);
const table = await pool.constant(Uint32Array.of(10, 20, 30));
const steps = [{ kernel: 'look_up', grid: 1, block: 1, args: [table, input(0), output(0)] }];
const path = 'gpu.sock';
// SAMPLE pool.listen
// SAMPLE cuda.connect
await cuda.shutdown();
