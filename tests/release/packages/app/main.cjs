'use strict';

require('./job.cjs')(require('cuhold'));
