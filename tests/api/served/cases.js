'use strict';
// Served pools. Auto and isolated mode both give a pool workers, so the second mode here is in-process.

const NEEDS_NO_WORKER = /^served\/(runs|processes|publishing)\//;

module.exports = ({ listed }) => {
  const cases = listed('served', { once: true, sharesSimulator: true, env: { CUHOLD_MODE: 'auto' } });
  const inProcess = { inProcess: true, env: { CUHOLD_MODE: 'in-process' } };
  return cases.flatMap((test) =>
    NEEDS_NO_WORKER.test(test.name) ? [test, { ...test, ...inProcess, name: `${test.name} [in-process]` }] : test,
  );
};
