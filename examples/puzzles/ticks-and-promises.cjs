// In CommonJS, nextTick callbacks come before promise jobs.
console.log('start');
Promise.resolve().then(() => console.log('promise'));
process.nextTick(() => console.log('nextTick'));
console.log('end');
