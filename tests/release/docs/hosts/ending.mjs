import { init } from 'cuhold';

const cuda = init({ mode: 'isolated' });
const gpu = await cuda.open(0);
await gpu.alloc(4);

// SAMPLE shutdownSync
process.on('exit', () => (process.exitCode = cuda.valid ? 1 : 0));
process.exit(2);
