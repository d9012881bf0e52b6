'use strict';
// The stated limits, and hosts in meagre surroundings. Each case names its own modes.

const { env } = require('../compile/cases.js');

module.exports = ({ listed }) => listed('limits', { env, once: true, sharesSimulator: false });
