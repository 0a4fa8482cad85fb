// From an I/O callback there is no race: check follows poll, and timers follow check.
const { stat } = require('node:fs');

stat(__filename, () => {
  console.log('I/O callback');
  setTimeout(() => console.log('timeout'), 0);
  setImmediate(() => console.log('immediate'));
});
