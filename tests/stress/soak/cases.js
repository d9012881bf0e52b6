'use strict';
// A few seconds of the soak, which names its own modes.

module.exports = ({ listed }) => listed('soak', { once: true, sharesSimulator: true });
