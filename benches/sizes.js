// How much work each row does. The simulated driver interprets kernels, so it gets very little.
'use strict';

const SIZES = {
  real: {
    rounds: 21,
    longRounds: 7,
    slowRounds: 5,
    elements: 100 * 400 * 400,
    copyBytes: 256 << 20,
    loopBytes: 1 << 30,
    calls: 2000,
    burst: 500,
    runs: 500,
    waitMs: 1000,
    handles: 1e6,
  },
  simulated: {
    rounds: 3,
    longRounds: 2,
    slowRounds: 2,
    elements: 4000,
    copyBytes: 1 << 20,
    loopBytes: 8 << 20,
    calls: 20,
    burst: 10,
    runs: 4,
    waitMs: 50,
    handles: 20_000,
  },
};

module.exports = { SIZES };
