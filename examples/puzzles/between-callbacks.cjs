// Both queues are emptied after every callback, not only between phases.
async function task() {
  console.log('task begins');
  await null;
  console.log('task resumes');
}

setImmediate(() => {
  console.log('first immediate');
  task().then(() => console.log('task done'));
  queueMicrotask(() => console.log('microtask'));
  process.nextTick(() => console.log('nextTick'));
});
setImmediate(() => {
  console.log('second immediate');
  setTimeout(() => console.log('timeout'), 0);
});
console.log('end of script');
