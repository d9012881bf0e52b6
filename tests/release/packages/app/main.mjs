import { devices, i32, init, input, output } from 'cuhold';
import job from './job.cjs';

await job({ devices, i32, init, input, output });
