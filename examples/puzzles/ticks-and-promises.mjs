// The same code as an ES module: now promise jobs come first.
console.log('start');
Promise.resolve().then(() => console.log('promise'));
process.nextTick(() => console.log('nextTick'));
console.log('end');
