'use strict';
// What a host's processes take from it, and what they say to it. Each case names its own modes.

const fs = require('node:fs');
const path = require('node:path');

const INSTALLED = path.resolve('build/nvrtc/nvidia/cu13/lib');
const env = { CUHOLD_NVRTC: process.env.CUHOLD_NVRTC || (fs.existsSync(INSTALLED) ? INSTALLED : undefined) };

module.exports = ({ listed }) => listed('processes', { env, once: true, sharesSimulator: true });
